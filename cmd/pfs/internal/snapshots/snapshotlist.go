package snapshots

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

type listing struct {
	Snapshots []snapshot `json:"snapshots"`
}

type snapshot struct {
	Name string `json:"name"`
	output.JSONPath
	Taken        time.Time `json:"taken"`
	UID          uint32    `json:"uid"`
	Scheduled    bool      `json:"scheduled"`
	ChangedFiles uint64    `json:"changed_files"`
	HeldBytes    uint64    `json:"held_bytes"`
	// Partial says that an I/O server has not answered, so there may be more bytes.
	Partial bool `json:"partial,omitempty"`
}

func describe(folder locate.Place, s *wire.SnapshotInfo) snapshot {
	return snapshot{
		Name: string(s.Name), JSONPath: output.PathOf(placeOf(folder, s.Name).Name), Taken: time.Unix(0, s.Time).UTC(),
		UID: s.Uid, Scheduled: s.Scheduled, ChangedFiles: s.SavedFiles, HeldBytes: s.SavedBytes, Partial: s.Partial,
	}
}

func listCommand() *cobra.Command {
	var flags common
	return flags.addTo(&cobra.Command{
		Use:   "list [FOLDER]",
		Short: "List a folder's snapshots, and what each holds",
		Long: `List the snapshots of FOLDER, or of the current one, with the newest last. CHANGED
counts the files and folders that have changed since a snapshot and before the
next, and HOLDS is the space that their old versions take in one copy. Deleting
the oldest snapshot frees that much.`,
		Example: "  pfs snapshot list /mnt/pfs/home",
		Args:    cli.Takes("[FOLDER]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Path(flags.cluster, append(args, ".")[0])
			if err != nil {
				return err
			}
			list := []snapshot{}
			err = run(cmd, at, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_List{List: &wire.Empty{}}}, func(s *wire.SnapshotInfo) error {
				list = append(list, describe(at, s))
				return nil
			})
			switch {
			case err != nil:
				return err
			case flags.asJSON:
				return output.PrintJSON(cmd.OutOrStdout(), listing{list})
			}
			return printList(cmd.OutOrStdout(), at, list)
		},
	})
}

func printList(w io.Writer, at locate.Place, list []snapshot) error {
	if len(list) == 0 {
		_, err := fmt.Fprintf(w, "%s has no snapshot of its own. One of a folder above it would be listed there.\n", output.Plain(at.Typed))
		return err
	}
	table, users := output.NewTable(output.Left("NAME"), output.Left("TAKEN"), output.Left("BY"), output.Right("CHANGED"), output.Right("HOLDS")), accounts.UserNames{}
	for _, s := range list {
		holds := output.Size(s.HeldBytes)
		if s.Partial {
			holds = "at least " + holds
		}
		table.Row(s.Name, s.Taken.Local().Format(time.DateTime), users.OrNumber(s.UID), fmt.Sprint(s.ChangedFiles), holds)
	}
	return table.Print(w)
}
