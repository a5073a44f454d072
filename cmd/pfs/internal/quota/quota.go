package quota

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Command returns the command pfs quota.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quota",
		Short: "Limit the bytes and files of users, groups and folders",
		Long: `Limit the bytes and files of users, groups and folders. Past a limit, programs get
"Disk quota exceeded". These commands need the cluster key, except for get, which
takes a user key, and in a mount needs none.

` + locate.PathHelp,
		Example: `  pfs quota set --bytes 20T /mnt/pfs/projects/climate
  pfs quota list`,
	}
	cmd.AddCommand(quotaSetCommand(), quotaClearCommand(), quotaGetCommand(), quotaListCommand())
	return cmd
}

// quotaFlags are those of a command about one quota. They have the names that Lustre gives them.
type quotaFlags struct {
	cluster                   cli.ClusterFlags
	user, group, pool         string
	userDefault, groupDefault bool
	asJSON                    bool
	// ownIfUnnamed makes the caller the subject if none was typed.
	ownIfUnnamed bool
}

func (f *quotaFlags) add(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cli.Takes("[PATH]")
	cmd.Flags().StringVarP(&f.user, "user", "u", "", "the `user`'s name or uid, in place of a path")
	cmd.Flags().StringVarP(&f.group, "group", "g", "", "the `group`'s name or gid, in place of a path")
	cmd.Flags().BoolVarP(&f.userDefault, "default-usr", "U", false, "the default for users who have no limit of their own")
	cmd.Flags().BoolVarP(&f.groupDefault, "default-grp", "G", false, "the default for groups that have no limit of their own")
	cmd.Flags().StringVar(&f.pool, "pool", "", "the quota for the files in the pool of that `name`, in place of the one for all files")
	output.AddJSONFlag(cmd, &f.asJSON)
	f.cluster.Add(cmd.Flags())
	return cmd
}

// poolFlag returns the pool that was typed, which is empty without --pool.
func poolFlag(cmd *cobra.Command, typed string) (string, error) {
	if !cmd.Flag("pool").Changed {
		return "", nil
	}
	pool, err := layout.ParsePool(typed)
	if err != nil {
		return "", err
	}
	return string(pool), wire.CheckQuotaPool(string(pool))
}

// named counts the subjects that were typed.
func (f *quotaFlags) named(cmd *cobra.Command, args []string) int {
	named := len(args)
	for _, given := range []bool{cmd.Flag("user").Changed, cmd.Flag("group").Changed, f.userDefault, f.groupDefault} {
		if given {
			named++
		}
	}
	return named
}

// subject returns the subject that was typed, and its cluster.
func (f *quotaFlags) subject(cmd *cobra.Command, args []string) (_ cli.ClusterFlags, subject *wire.QuotaSubject, err error) {
	isUser, isGroup, named := cmd.Flag("user").Changed, cmd.Flag("group").Changed, f.named(cmd, args)
	switch subject = new(wire.QuotaSubject); {
	case named == 0 && f.ownIfUnnamed:
		subject, err = ownSubject(f.cluster)
	case named != 1:
		err = errors.New("name either a folder or one of --user, --group, --default-usr and --default-grp")
	case isUser:
		subject.Uid, _, err = accounts.FindUID(f.user)
	case isGroup:
		subject.Kind = wire.QuotaKind_QUOTA_KIND_GROUP
		subject.Gid, err = accounts.FindGID(f.group)
	case f.userDefault:
		subject.Kind = wire.QuotaKind_QUOTA_KIND_USER_DEFAULT
	case f.groupDefault:
		subject.Kind = wire.QuotaKind_QUOTA_KIND_GROUP_DEFAULT
	default:
		at, err := locate.Path(f.cluster, args[0])
		if err == nil {
			subject.Ino, err = at.Inode(cmd.Context())
		}
		return at.Cluster, subject, err
	}
	return f.cluster, subject, err
}

// run prints the quotas that work returns for the subject that was typed.
func (f *quotaFlags) run(cmd *cobra.Command, args []string, work func(context.Context, *rpc.Pool, *wire.QuotaSubject) ([]*wire.Quota, error)) error {
	pool, err := poolFlag(cmd, f.pool)
	if err != nil {
		return err
	}
	cluster, subject, err := f.subject(cmd, args)
	if err != nil {
		return err
	}
	subject.Pool, subject.WithPools = pool, true
	meta, err := locate.DialMeta(cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	quotas, err := work(cmd.Context(), meta, subject)
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is not a folder: only folders, users and groups have quotas", output.Plain(args[0]))
	} else if err != nil {
		return err
	}
	return printQuotas(cmd.OutOrStdout(), quotas, f.asJSON)
}
