package servers

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// planTimeout lets the I/O servers measure all that they hold.
const planTimeout = time.Hour

// RebalanceCommand returns the command pfs rebalance.
func RebalanceCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out the I/O servers' use of space",
		Long: `Move data from the fullest I/O servers of each pool to its emptiest, such as
after adding some, while the cluster is in use.

The cluster does the work, and carries on through an interruption of this command
or a restart of any server. Run the command again to follow it.`,
		Example: "  pfs rebalance",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := locate.CallMeta(cmd.Context(), cluster, wire.Status, &wire.Empty{})
			if err != nil {
				return err
			}
			if status.Health.GetMoving() == 0 {
				if moving, err := startRebalance(cmd, cluster); !moving || err != nil {
					return err
				}
			}
			return followRebalance(cmd, cluster)
		},
	}
	cluster.Add(cmd.Flags())
	return cmd
}

func startRebalance(cmd *cobra.Command, cluster cli.ClusterFlags) (moving bool, err error) {
	meta, err := locate.DialMetaFor(cluster, planTimeout)
	if err != nil {
		return false, err
	}
	defer meta.Close()
	plan, err := rpc.Call(cmd.Context(), meta, wire.Rebalance, &wire.Empty{})
	switch {
	case err != nil:
	case plan.Groups == 0:
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "No move would make the servers more even.")
	default:
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Moving %s in %s.\n", output.Size(plan.Bytes), output.Count(plan.Groups, "group"))
	}
	return plan.GetGroups() > 0, err
}

func followRebalance(cmd *cobra.Command, cluster cli.ClusterFlags) error {
	meta, err := locate.DialMeta(cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	err = follow(cmd.Context(), meta, cmd.OutOrStdout(), func(status *wire.StatusReply) (string, error) {
		h := health.GroupsOf(status.Health)
		if h.Moving == 0 {
			return "", nil
		}
		return output.Count(h.Moving, "group") + " to move" + h.Progress() + holdUp(status), nil
	})
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "The moves are done.")
	}
	return err
}
