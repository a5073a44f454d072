package servers

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// DrainCommand returns the command pfs drain.
func DrainCommand() *cobra.Command {
	req := &wire.DrainRequest{}
	var noWait bool
	cmd := serverCommand(&cobra.Command{
		Use:   "drain SERVER",
		Short: "Move all data off an I/O server",
		Long: `Move all data off an I/O server, given by its id or address, while the cluster
is in use. The data stays in its pool. The server takes no new files from now on.
Once it is empty, pfs remove takes it out.

The cluster does the work, and carries on through an interruption of this command
or a restart of any server. Run the command again to follow it.`,
		Example: "  pfs drain 3 && pfs remove 3\n  pfs drain --cancel node3:3335",
	}, func(cmd *cobra.Command, meta *rpc.Pool, id uint32) error {
		req.Server = id
		if _, err := rpc.Call(cmd.Context(), meta, wire.Drain, req); err != nil {
			return err
		}
		outcome := "I/O server %d is empty: pfs remove %[1]d takes it out of the cluster.\n"
		switch {
		case req.Cancel:
			outcome = "I/O server %d takes new files again. pfs rebalance moves data back to it.\n"
		case noWait:
			outcome = "I/O server %d is being drained: pfs status shows when it is empty.\n"
		default:
			if err := follow(cmd.Context(), meta, cmd.OutOrStdout(), (&drainWatch{server: id}).progress); err != nil {
				return err
			}
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), outcome, id)
		return err
	})
	cmd.Flags().BoolVar(&req.Cancel, "cancel", false, "stop draining, and use the server again")
	cmd.Flags().BoolVar(&req.FewerCopies, "fewer-copies", false, "go on even if too few servers are left for all copies")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "start the drain, and return")
	cmd.MarkFlagsMutuallyExclusive("cancel", "fewer-copies")
	return cmd
}

// quarantinePatience is long enough for an I/O server to purge one more object that it no longer needs.
const quarantinePatience = 40 * time.Second

// A drainWatch follows a drain until every object is verified at its new place.
type drainWatch struct {
	server uint32
	// damaged is the fewest damaged files that it has seen, or nil.
	damaged *uint64
	// kept is the size of the quarantine, which is all that has been left to wait for since keptAt.
	kept   uint64
	keptAt time.Time
}

func (w *drainWatch) progress(status *wire.StatusReply) (string, error) {
	i := slices.IndexFunc(status.Servers, func(s *wire.ServerStatus) bool { return s.Server.GetId() == w.server })
	if i < 0 || !status.Servers[i].Draining() {
		return "", fmt.Errorf("I/O server %d is no longer being drained: someone has cancelled that, or removed it", w.server)
	}
	server, h, damaged := status.Servers[i], status.Health, status.GetDamagedFiles()
	if w.damaged == nil || damaged < *w.damaged {
		w.damaged = &damaged
	}
	kept, keptBefore := server.Quarantined.GetObjects(), w.kept
	switch w.kept = 0; {
	case server.Groups > 0:
		return output.Count(server.Groups, "group") + " to move" + health.GroupsOf(h).Progress() + holdUp(status.OfPools(server.Server.InPool())), nil
	case h.GetAuditsBlocked() > 0:
		return "Waiting to check that every file has its objects" + holdUp(status), nil
	case h.GetAuditing() > 0:
		return "Checking that every file has its objects.", nil
	case kept == 0 && damaged > *w.damaged:
		return "", fmt.Errorf("I/O server %d has nothing left to move, but %s turned out to have lost bytes: see pfs damaged before you remove it", w.server, output.Count(damaged-*w.damaged, "file"))
	case kept == 0:
		return "", nil
	case kept != keptBefore:
		w.keptAt = time.Now()
	case time.Since(w.keptAt) > quarantinePatience:
		return "", fmt.Errorf("I/O server %d still has %s that could not be verified elsewhere: see pfs damaged and pfs quarantine list, and pfs trash empty for a file that you have removed", w.server, output.Count(kept, "object"))
	}
	w.kept = kept
	return output.Count(kept, "object") + " in the quarantine to verify elsewhere", nil
}

// holdUp names a server that may keep data from being moved.
func holdUp(status *wire.StatusReply) string {
	if status.Health.GetHealing() > 0 {
		return ""
	}
	for _, s := range status.Servers {
		switch {
		case !s.Up:
			return fmt.Sprintf("; I/O server %d is down", s.Server.GetId())
		case !s.Draining() && s.Disk.NearlyFull() && s.Disk.InodesAreScarcer():
			return fmt.Sprintf("; I/O server %d is out of inodes", s.Server.GetId())
		case !s.Draining() && s.Disk.NearlyFull():
			return fmt.Sprintf("; I/O server %d is full", s.Server.GetId())
		}
	}
	return ""
}
