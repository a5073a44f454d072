// Package tiers has the commands of pfs tier, which has the cluster move files at rest by itself.
package tiers

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/wire"
)

// Command returns the command pfs tier.
func Command() *cobra.Command {
	var flags cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "tier",
		Short: "Have the cluster move files that are no longer written",
		Long: `Have the cluster move the files below a folder to another pool, or give them
parity, once nobody has written them for some time. These commands need the
cluster key.

` + locate.PathHelp,
		Example: `  pfs tier set --after 7d --pool hdd --parity 4+2 /mnt/pfs/runs
  pfs tier status /mnt/pfs`,
	}
	flags.Add(cmd.PersistentFlags())
	cmd.AddCommand(setCommand(&flags), unsetCommand(&flags), statusCommand(&flags))
	return cmd
}

// call makes a request that a metadata server of the first release lacks.
func call[Q, R proto.Message](ctx context.Context, flags cli.ClusterFlags, method wire.Method[Q, R], req Q) (R, error) {
	reply, err := locate.CallMeta(ctx, flags, method, req)
	if wire.Unsupported(err) {
		err = wire.ErrTierFormat
	}
	return reply, err
}
