package snapshots

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// kinds has the mark and the word of each kind of change.
var kinds = map[wire.ChangeKind]struct{ mark, word string }{
	wire.ChangeKind_CHANGE_KIND_ADDED:    {"+", "added"},
	wire.ChangeKind_CHANGE_KIND_REMOVED:  {"-", "removed"},
	wire.ChangeKind_CHANGE_KIND_MODIFIED: {"M", "modified"},
}

type change struct {
	Change string `json:"change"`
	output.JSONPath
	Type string `json:"type"`
}

func diffCommand() *cobra.Command {
	var flags common
	var print0 bool
	cmd := flags.addTo(&cobra.Command{
		Use:   "diff FOLDER OLDER [NEWER]",
		Short: "List what has changed since a snapshot",
		Long: `List the paths that differ between two snapshots of FOLDER, or between one and
the folder as it is now. They lead from FOLDER, and have + if they were added, -
if they were removed, and M if their content or attributes have changed. A removed
folder takes one line. What was moved is removed in one place, and added in
another. Only folders in which something has changed are looked at.`,
		Example: `  pfs snapshot diff /mnt/pfs/home monday tuesday
  pfs snapshot diff -0 /mnt/pfs/home monday tuesday |
    rsync -aI -0 --files-from=- --delete-missing-args --force /mnt/pfs/home/.snapshots/tuesday backup:home`,
		Args: cli.Takes("FOLDER", "OLDER", "[NEWER]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.asJSON && print0 {
				return errors.New("give either --json or --print0")
			}
			at, err := locate.Path(flags.cluster, args[0])
			if err != nil {
				return err
			}
			names := &wire.SnapshotDiff{From: nameOf(args[1]), To: nameOf(append(args, "")[2])}
			if len(args) > 2 && len(names.To) == 0 {
				return errors.New("the name of the newer snapshot is empty: leave it out to compare with the folder as it is")
			}
			out, closed := bufio.NewWriter(cmd.OutOrStdout()), 0
			err = run(cmd, at, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Diff{Diff: names}}, func(c *wire.SnapshotChange) error {
				if c.Kind != wire.ChangeKind_CHANGE_KIND_CLOSED {
					return printChange(out, c, flags.asJSON, print0)
				}
				closed++
				fmt.Fprintf(cmd.ErrOrStderr(), "pfs: %s: permission denied\n", output.Plain(pathOf(c)))
				return nil
			})
			if err == nil && closed > 0 {
				err = fmt.Errorf("%s could not be compared", output.Count(closed, "folder"))
			}
			return cmp.Or(err, out.Flush())
		},
	})
	cmd.Flags().BoolVarP(&print0, "print0", "0", false, "print exact paths alone, each with a zero byte after it")
	return cmd
}

func pathOf(c *wire.SnapshotChange) string { return cmp.Or(string(c.Path), ".") }

func printChange(w io.Writer, c *wire.SnapshotChange, asJSON, print0 bool) (err error) {
	switch path := pathOf(c); {
	case asJSON:
		err = output.PrintJSONLine(w, change{kinds[c.Kind].word, output.PathOf(path), output.TypeWord(c.Type)})
	case print0:
		_, err = io.WriteString(w, path+"\x00")
	case c.Type == syscall.S_IFDIR:
		_, err = fmt.Fprintln(w, kinds[c.Kind].mark, output.Plain(path+"/"))
	default:
		_, err = fmt.Fprintln(w, kinds[c.Kind].mark, output.Plain(path))
	}
	return err
}
