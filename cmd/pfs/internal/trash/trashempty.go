package trash

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

type emptied struct {
	output.JSONPath
	Deleted uint64 `json:"deleted"`
}

func emptyCommand() *cobra.Command {
	var flags common
	return flags.addTo(&cobra.Command{
		Use:   "empty PATH",
		Short: "Delete for good what was removed at a path, or below it",
		Long: `Delete for good what pfs trash list shows for PATH, with all that was in the
folders among it. It asks no questions, and touches nothing that has not been
removed. There is no need to empty the trash to make room.`,
		Example: "  pfs trash empty /mnt/pfs/run\n  pfs trash empty /mnt/pfs/home/alice/secret.txt",
		Args:    cli.Takes("PATH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Removed(flags.cluster, args[0], false)
			if err != nil {
				return err
			}
			defer at.Close()
			o, err := run(cmd, at, at, &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}})
			if err != nil {
				return err
			}
			if flags.asJSON {
				err = output.PrintJSON(cmd.OutOrStdout(), emptied{output.PathOf(at.Name), o.last.Done})
			} else {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Deleted %s from the trash at %s.\n", countEntries(o.last.Done), output.Plain(at.Typed))
			}
			return cmp.Or(err, o.verdict())
		},
	})
}
