package snapshots

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A schedule says how many snapshots of each period are kept.
type schedule struct {
	Hourly  uint32 `json:"hourly"`
	Daily   uint32 `json:"daily"`
	Weekly  uint32 `json:"weekly"`
	Monthly uint32 `json:"monthly"`
}

// A period is one of a schedule's counts, under the name of its flag.
type period struct {
	name  string
	count *uint32
}

func periodsOf(s *wire.SnapshotSchedule) []period {
	return []period{{"hourly", &s.Hourly}, {"daily", &s.Daily}, {"weekly", &s.Weekly}, {"monthly", &s.Monthly}}
}

func scheduleCommand() *cobra.Command {
	var flags common
	asked := &wire.SnapshotSchedule{}
	cmd := flags.addTo(&cobra.Command{
		Use:   "schedule FOLDER",
		Short: "Have the cluster take and delete snapshots",
		Long: `Have the cluster take a snapshot of FOLDER now and at the start of each hour, day,
week or month by UTC, and keep that many of each. A period that you leave out stays
as it is, so with no flag this shows the schedule. A lower number deletes the
oldest snapshots at once. 0 ends a period, and keeps the snapshots that it has.`,
		Example: "  pfs snapshot schedule --hourly 24 --daily 7 /mnt/pfs/home\n  pfs snapshot schedule --hourly 0 /mnt/pfs/home",
		Args:    cli.Takes("FOLDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Path(flags.cluster, args[0])
			if err != nil {
				return err
			}
			var now *wire.SnapshotSchedule
			take := func(s *wire.SnapshotSchedule) error {
				now = s
				return nil
			}
			if err := run(cmd, at, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_GetSchedule{GetSchedule: &wire.Empty{}}}, take); err != nil {
				return err
			}
			// Only what is typed counts, so that a look at a schedule never changes it.
			if typed := func(p period) bool { return cli.Typed(cmd.Flags(), p.name) }; slices.ContainsFunc(periodsOf(asked), typed) {
				for i, p := range periodsOf(asked) {
					if typed(p) {
						*periodsOf(now)[i].count = *p.count
					}
				}
				if err := run(cmd, at, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_SetSchedule{SetSchedule: now}}, take); err != nil {
					return err
				}
			}
			return printSchedule(cmd, at, now, flags.asJSON)
		},
	})
	for _, p := range periodsOf(asked) {
		cmd.Flags().Uint32Var(p.count, p.name, 0, "how many "+p.name+" snapshots to keep")
	}
	return cmd
}

func printSchedule(cmd *cobra.Command, at locate.Place, s *wire.SnapshotSchedule, asJSON bool) error {
	if asJSON {
		return output.PrintJSON(cmd.OutOrStdout(), schedule{Hourly: s.Hourly, Daily: s.Daily, Weekly: s.Weekly, Monthly: s.Monthly})
	}
	var parts []string
	for _, p := range periodsOf(s) {
		if *p.count > 0 {
			parts = append(parts, fmt.Sprint(*p.count, " ", p.name))
		}
	}
	text := "has no schedule"
	if len(parts) > 0 {
		text = "keeps these snapshots: " + strings.Join(parts, ", ")
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s %s.\n", output.Plain(at.Typed), text)
	return err
}
