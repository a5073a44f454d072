package repair

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/internal/wire"
)

func quarantinePurgeCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON, dryRun bool
	cmd := &cobra.Command{
		Use:   "purge ENTRY|FILE...",
		Short: "Delete objects from the quarantine, for good",
		Long: `Delete objects from the quarantine, for good. They may be the last copy of their
bytes, so run pfs recover first if those matter. The files themselves do not change.

An ENTRY is written as pfs quarantine list shows it, and a FILE stands for all of
its entries. The command lists what it gives up. If an operand has no entry, it
deletes nothing.

` + locate.PathHelp,
		Example: `  pfs quarantine purge --dry-run /mnt/pfs/run/old.log
  pfs quarantine purge 2:1767225600000000000`,
		Args: cli.Takes("ENTRY|FILE..."),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			cluster, wanted, err := purgeOperands(ctx, flags, args)
			if err != nil {
				return err
			}
			return withSurvey(ctx, cluster, func(s *quarantine.Survey) error {
				chosen, err := chooseEntries(ctx, s, wanted)
				if err != nil {
					return errors.Join(err, unreached(s))
				}
				if err := printEntries(cmd.OutOrStdout(), s, chosen, asJSON); err != nil {
					return err
				}
				return errors.Join(purgeEntries(cmd, s, chosen, dryRun), unreachedIfFiles(s, wanted))
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list what would be given up")
	output.AddJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

// A purgeOperand is an entry's id, or else a file.
type purgeOperand struct {
	typed string
	ino   uint64
}

var entryID = regexp.MustCompile(`^[0-9]+:[0-9]+$`)

func (o purgeOperand) names(e quarantine.Owned) bool {
	return o.ino == 0 && o.typed == e.ID() || o.ino == e.Ino && e.Ownership == wire.Ownership_OWNERSHIP_LIVE
}

// purgeOperands also returns the cluster, which is that of the files if there are any.
func purgeOperands(ctx context.Context, flags cli.ClusterFlags, args []string) (cluster cli.ClusterFlags, operands []purgeOperand, err error) {
	cluster, sawFile := flags, false
	for _, typed := range args {
		if entryID.MatchString(typed) {
			operands = append(operands, purgeOperand{typed: typed})
			continue
		}
		at, err := locate.Path(flags, typed)
		if err != nil {
			return cluster, nil, err
		}
		found, err := locate.FindCluster(at.Cluster)
		if err != nil {
			return cluster, nil, err
		}
		if at.Cluster.Meta = found.Addr; sawFile && !locate.SameCluster(cluster.Meta, found.Addr) {
			return cluster, nil, fmt.Errorf("%s is in another cluster than the files before it: purge one cluster at a time", output.Plain(typed))
		}
		ino, err := at.Inode(ctx)
		if err != nil {
			return cluster, nil, err
		}
		cluster, sawFile, operands = at.Cluster, true, append(operands, purgeOperand{typed, ino})
	}
	return cluster, operands, nil
}

func chooseEntries(ctx context.Context, s *quarantine.Survey, wanted []purgeOperand) ([]quarantine.Owned, error) {
	entries, err := s.Owners(ctx)
	if err != nil {
		return nil, err
	}
	for _, operand := range wanted {
		if !slices.ContainsFunc(entries, operand.names) {
			return nil, fmt.Errorf("%s has no entry in the quarantine, so nothing was purged: see pfs quarantine list", output.Plain(operand.typed))
		}
	}
	return slices.DeleteFunc(entries, func(e quarantine.Owned) bool {
		return !slices.ContainsFunc(wanted, func(o purgeOperand) bool { return o.names(e) })
	}), nil
}

// unreachedIfFiles names the servers that did not answer, if an operand is a file, since
// they may have more entries of it.
func unreachedIfFiles(s *quarantine.Survey, wanted []purgeOperand) error {
	if slices.ContainsFunc(wanted, func(o purgeOperand) bool { return o.ino != 0 }) {
		return unreached(s)
	}
	return nil
}

func purgeEntries(cmd *cobra.Command, s *quarantine.Survey, chosen []quarantine.Owned, dryRun bool) error {
	var entries []quarantine.Entry
	var bytes int64
	for _, e := range chosen {
		entries, bytes = append(entries, e.Entry), bytes+e.Bytes
	}
	outcome := "Would purge"
	if !dryRun {
		if err := s.Purge(cmd.Context(), entries); err != nil {
			return err
		}
		outcome = "Purged"
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s %s of %s.\n", outcome, output.Count(len(entries), "object"), output.Size(bytes))
	return nil
}
