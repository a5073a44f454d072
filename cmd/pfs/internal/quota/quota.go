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
)

// Command returns the command pfs quota.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quota",
		Short: "Limit the bytes and files of users and folders",
		Long: `Limit the bytes and files of users and folders. Past a limit, programs get
"Disk quota exceeded". These commands need the cluster key, or for get a user key.

` + locate.PathHelp,
		Example: `  pfs quota set --bytes 20T /mnt/pfs/projects/climate
  pfs quota list`,
	}
	cmd.AddCommand(quotaSetCommand(), quotaClearCommand(), quotaGetCommand(), quotaListCommand())
	return cmd
}

// quotaFlags are those of a command about one user or folder.
type quotaFlags struct {
	cluster cli.ClusterFlags
	user    string
	asJSON  bool
}

func (f *quotaFlags) add(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cli.Takes("[PATH]")
	cmd.Flags().StringVar(&f.user, "user", "", "the `user`'s name or uid, in place of a path")
	output.AddJSONFlag(cmd, &f.asJSON)
	f.cluster.Add(cmd.Flags())
	return cmd
}

// run prints the quotas that work returns for the subject that was typed.
func (f *quotaFlags) run(cmd *cobra.Command, args []string, work func(context.Context, *rpc.Pool, *wire.QuotaSubject) ([]*wire.Quota, error)) (err error) {
	cluster, subject := f.cluster, &wire.QuotaSubject{}
	switch {
	case (len(args) > 0) == cmd.Flag("user").Changed:
		err = errors.New("name either a folder or, with --user, a user")
	case len(args) > 0:
		var at locate.Place
		if at, err = locate.Path(cluster, args[0]); err == nil {
			cluster = at.Cluster
			subject.Ino, err = at.Inode(cmd.Context())
		}
	default:
		subject.Uid, _, err = accounts.FindUID(f.user)
	}
	if err != nil {
		return err
	}
	meta, err := locate.DialMeta(cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	quotas, err := work(cmd.Context(), meta, subject)
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is not a folder: only folders and users have quotas", output.Plain(args[0]))
	} else if err != nil {
		return err
	}
	return printQuotas(cmd.OutOrStdout(), quotas, f.asJSON)
}
