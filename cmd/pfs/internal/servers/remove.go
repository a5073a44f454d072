package servers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/cmd/pfs/internal/repair"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// RemoveCommand returns the command pfs remove.
func RemoveCommand() *cobra.Command {
	var lost, dryRun, yes, asJSON bool
	cmd := serverCommand(&cobra.Command{
		Use:   "remove SERVER",
		Short: "Take an I/O server out of the cluster",
		Long: `Take an I/O server, given by its id or address, out of the cluster. It must have
been emptied by pfs drain, and have nothing in its quarantine. Its folder can never
join again.

--lost retires a server that is down for good, and gives up whatever only it had.
It first shows on standard error what that is, and --dry-run stops there. It asks
before it goes on if standard input and output are both terminals.

It then prints the paths of the files that have lost data, one to a line. Reading what
they lost gives EIO. Files with another copy are copied anew. Where that copy missed
a write, it is kept in a quarantine, and pfs recover gets its older bytes. A file that
was created while that copy was away has none.`,
		Example: "  pfs remove 3\n  pfs remove --lost --dry-run 3\n  pfs remove --lost node3:3335 > damaged.txt",
		PreRunE: func(*cobra.Command, []string) error {
			if dryRun && !lost {
				return errors.New("--dry-run shows what --lost would give up, so it needs --lost too")
			}
			return nil
		},
	}, func(cmd *cobra.Command, meta *rpc.Pool, id uint32) error {
		if lost {
			if err := showForecast(cmd, meta, id, dryRun); err != nil || dryRun {
				return err
			}
		}
		if lost && !yes {
			if err := confirmLoss(cmd, id); err != nil {
				return err
			}
		}
		if _, err := rpc.Call(cmd.Context(), meta, wire.RemoveServer, &wire.RemoveServerRequest{Server: id, Lost: lost}); err != nil {
			return err
		}
		if lost {
			return listDamage(cmd, meta, id, asJSON)
		}
		if asJSON {
			return repair.PrintDamage(cmd.OutOrStdout(), nil, asJSON, true)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "I/O server %d is removed: stop its pfsd.\n", id)
		return err
	})
	cmd.Flags().BoolVar(&lost, "lost", false, "give up a server that is down for good, and list the damaged files")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --lost, only show what would be given up")
	cmd.Flags().BoolVar(&yes, "yes", false, "with --lost, go on without asking")
	output.AddJSONFlag(cmd, &asJSON)
	return cmd
}

func isDown(s *wire.ServerStatus) bool { return !s.Up }

// lossProgress is empty once the cluster has dealt with a loss as far as it can
// with the servers that are up.
func lossProgress(status *wire.StatusReply) string {
	h := status.Health
	if len(status.Awaited) > 0 {
		return ""
	}
	unserved := h.GetUnavailable()
	for _, salvage := range h.GetSalvages() {
		working := func(s *wire.ServerStatus) bool { return s.Server.GetId() == salvage.Server && s.Up && !salvage.TooOld }
		if slices.ContainsFunc(status.Servers, working) {
			return fmt.Sprintf("Waiting for I/O server %d to find out which of its old copies are whole.", salvage.Server)
		}
		unserved -= salvage.Groups
	}
	closed := func(s *wire.ServerStatus) bool { return status.OfPools(s.Server.InPool()).Hosts() == 0 }
	switch {
	case (unserved > 0 || h.GetAuditsBlocked() > 0 && status.Parity.GetDegraded() > 0 && len(h.Salvages) == 0) && status.Hosts() > 0 && !slices.ContainsFunc(status.Servers, closed) && !slices.ContainsFunc(status.Servers, isDown):
		return "Waiting for other servers to take on the lost groups."
	case h.GetAuditing() > h.GetAuditsBlocked():
		return "Waiting for the files of " + output.Count(h.Auditing, "group") + " to be examined."
	}
	return ""
}

// listDamage waits until the loss has been dealt with, and prints the damaged files. All
// else goes to standard error, so that standard output has only their paths.
func listDamage(cmd *cobra.Command, meta *rpc.Pool, id uint32, asJSON bool) error {
	var status *wire.StatusReply
	err := follow(cmd.Context(), meta, cmd.ErrOrStderr(), func(now *wire.StatusReply) (string, error) {
		status = now
		return lossProgress(now), nil
	})
	if len(status.GetAwaited()) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "I/O server %d is given up. Once the restore is complete, pfs fsck lists the damaged files.\n", id)
		return repair.PrintDamage(cmd.OutOrStdout(), nil, asJSON, false)
	}
	var damaged []*wire.Problem
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "I/O server %d is removed. Looking for damaged files.\n", id)
		damaged, err = admin.Damaged(cmd.Context(), meta)
	}
	if err != nil {
		return fmt.Errorf("I/O server %d is removed, but it will take pfs fsck to list the damaged files: %w", id, err)
	}
	if err := repair.PrintDamage(cmd.OutOrStdout(), damaged, asJSON, status.Health.GetUnavailable() == 0); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s lost data.\n", output.Count(len(damaged), "file"))
	groups := health.GroupsOf(status.Health)
	for _, salvage := range groups.Salvages {
		fmt.Fprintln(cmd.ErrOrStderr(), "Problem:", salvage.Describe(groups))
	}
	if status.Health.GetUnavailable() > 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "Some data could not be checked: run pfs fsck once pfs status shows none as unavailable.")
	}
	return nil
}
