package quota

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func quotaGetCommand() *cobra.Command {
	flags := quotaFlags{ownIfUnnamed: true}
	return flags.add(&cobra.Command{
		Use:   "get [PATH | -u USER | -g GROUP | -U | -G]",
		Short: "Show the usage and limits of a user, a group, or the folders that hold a path",
		Long: `Show the usage and limits of a user, of a group, or of the limited folders that
hold a path, the nearest first. With none of them, show those of the key's user,
or your own, and those of that user's groups that have a limit. The limits in
single pools follow each, unless --pool asks for the quotas in one alone.

This needs no key if the path, or else the current folder, is in a mount.`,
		Example: `  cd /mnt/pfs && pfs quota get
  pfs quota get --group climate
  pfs quota get /mnt/pfs/projects/climate/run`,
		RunE: flags.get,
	})
}

// ownSubject returns the key's user, or else this process's, with its groups.
func ownSubject(flags cli.ClusterFlags) (*wire.QuotaSubject, error) {
	cluster, err := locate.FindCluster(flags)
	if err != nil {
		return nil, err
	}
	if u := cluster.Key.User(); u != nil {
		return &wire.QuotaSubject{Uid: u.UID, Groups: u.GIDs}, nil
	}
	return processSubject()
}

func processSubject() (*wire.QuotaSubject, error) {
	subject := &wire.QuotaSubject{Uid: uint32(os.Getuid()), Groups: []uint32{uint32(os.Getgid())}}
	groups, err := os.Getgroups()
	for _, gid := range groups {
		subject.Groups = append(subject.Groups, uint32(gid))
	}
	return subject, err
}

func quotaListCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var allGroups, asJSON bool
	var typedPool string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show the usage and limits of all users, and of limited groups and folders",
		Example: "  pfs quota list --json\n  pfs quota list --groups",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			pool, err := poolFlag(cmd, typedPool)
			if err != nil {
				return err
			}
			meta, err := locate.DialMeta(cluster)
			if err != nil {
				return err
			}
			defer meta.Close()
			var quotas []*wire.Quota
			for _, list := range []func(context.Context, *rpc.Pool) ([]*wire.Quota, error){admin.Quotas, admin.GroupQuotas, admin.PoolQuotas} {
				more, err := list(cmd.Context(), meta)
				if err != nil {
					return err
				}
				quotas = append(quotas, slices.DeleteFunc(more, func(q *wire.Quota) bool { return !listed(q, pool, allGroups) })...)
			}
			if len(quotas) == 0 && pool != "" && !asJSON {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "Nobody has a file or a limit in pool %s.\n", pool)
				return err
			}
			return printQuotas(cmd.OutOrStdout(), quotas, asJSON)
		},
	}
	cmd.Flags().BoolVarP(&allGroups, "groups", "g", false, "also show the groups that have no limit")
	cmd.Flags().StringVar(&typedPool, "pool", "", "show the usage and limits in the pool of that `name`")
	output.AddJSONFlag(cmd, &asJSON)
	cluster.Add(cmd.Flags())
	return cmd
}

// listed reports whether pfs quota list shows a quota. pool is empty unless one was asked for.
func listed(q *wire.Quota, pool string, allGroups bool) bool {
	set := q.Limited() || q.BytesTerms.GetExempt() || q.FilesTerms.GetExempt()
	if q.Pool != pool {
		return pool == "" && set
	}
	return set || allGroups || q.Kind != wire.QuotaKind_QUOTA_KIND_GROUP
}
