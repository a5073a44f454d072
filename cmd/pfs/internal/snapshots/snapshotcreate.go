package snapshots

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

func createCommand() *cobra.Command {
	var flags common
	return flags.addTo(&cobra.Command{
		Use:   "create FOLDER NAME",
		Short: "Take a snapshot",
		Long: fmt.Sprintf(`Take a snapshot of FOLDER. It has every write that has returned on any client, in
open files too. Root may do that for any folder, and a user for the user's own, up
to %d snapshots.`, wire.MaxUserSnapshots),
		Example: "  pfs snapshot create /mnt/pfs/home monday",
		Args:    cli.Takes("FOLDER", "NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Path(flags.cluster, args[0])
			if err != nil {
				return err
			}
			return run(cmd, at, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Create{Create: nameOf(args[1])}}, func(s *wire.SnapshotInfo) error {
				if s.Unsynced != "" {
					fmt.Fprintf(cmd.ErrOrStderr(), "pfs: the snapshot's last seconds of writes may not be on disk yet: %s\n", output.Plain(s.Unsynced))
				}
				if flags.asJSON {
					return output.PrintJSON(cmd.OutOrStdout(), describe(at, s))
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "The snapshot is at %s.\n", output.Plain(placeOf(at, s.Name).Typed))
				return err
			})
		},
	})
}
