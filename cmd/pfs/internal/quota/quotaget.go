package quota

import (
	"context"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func quotaGetCommand() *cobra.Command {
	var flags quotaFlags
	return flags.add(&cobra.Command{
		Use:   "get [PATH | --user USER]",
		Short: "Show the usage and limits of a user, or of the folders that hold a path",
		Long: `Show the usage and limits of a user, or of the limited folders that hold a path,
the nearest first. With neither, show those of the key's user, or your own.`,
		Example: `  pfs quota get --key alice.key
  pfs quota get /mnt/pfs/projects/climate/run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !cmd.Flag("user").Changed {
				if err := chooseOwnUser(cmd, flags.cluster); err != nil {
					return err
				}
			}
			return flags.run(cmd, args, func(ctx context.Context, meta *rpc.Pool, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
				reply, err := rpc.Call(ctx, meta, wire.GetQuota, subject)
				return reply.GetList(), err
			})
		},
	})
}

func chooseOwnUser(cmd *cobra.Command, flags cli.ClusterFlags) error {
	cluster, err := locate.FindCluster(flags)
	if err != nil {
		return err
	}
	uid := os.Getuid()
	if u := cluster.Key.User(); u != nil {
		uid = int(u.UID)
	}
	return cmd.Flags().Set("user", strconv.Itoa(uid))
}

func quotaListCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show the usage and limits of all users and limited folders",
		Example: "  pfs quota list --json",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			meta, err := locate.DialMeta(cluster)
			if err != nil {
				return err
			}
			defer meta.Close()
			quotas, err := admin.Quotas(cmd.Context(), meta)
			if err != nil {
				return err
			}
			return printQuotas(cmd.OutOrStdout(), quotas, asJSON)
		},
	}
	output.AddJSONFlag(cmd, &asJSON)
	cluster.Add(cmd.Flags())
	return cmd
}
