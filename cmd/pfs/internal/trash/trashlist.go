package trash

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// idBase makes an entry's time of removal short enough to type.
const idBase = 36

func listCommand() *cobra.Command {
	var flags common
	options := &wire.TrashList{}
	cmd := flags.addTo(&cobra.Command{
		Use:   "list [PATH]",
		Short: "List what was removed at a path, or below it",
		Long: `List what was removed at PATH or below it, with the newest last. PATH is the
current folder if it is left out. A folder that was removed takes one line. To see
what was in it, name it as PATH, or add --all.`,
		Example: "  pfs trash list /mnt/pfs/run\n  pfs trash list --all --json /mnt/pfs/run/results",
		Args:    cli.Takes("[PATH]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Removed(flags.cluster, append(args, ".")[0], true)
			if err != nil {
				return err
			}
			defer at.Close()
			o, err := run(cmd, at, at, &wire.TrashCommand{Action: &wire.TrashCommand_List{List: options}})
			if err != nil {
				return err
			}
			slices.SortFunc(o.entries, func(a, b *wire.TrashEntry) int { return cmp.Compare(a.Removed, b.Removed) })
			if flags.asJSON {
				return cmp.Or(output.PrintJSON(cmd.OutOrStdout(), o.listing()), o.verdict())
			}
			return cmp.Or(o.printList(cmd.OutOrStdout()), o.verdict())
		},
	})
	cmd.Flags().BoolVarP(&options.All, "all", "a", false, "list all that was in removed folders too")
	return cmd
}

func (o *outcome) printList(w io.Writer) error {
	if len(o.entries) == 0 {
		_, err := fmt.Fprintf(w, "The trash has nothing of yours at %s. %s\n", output.Plain(o.shown.Typed), describeKeep(o.last.GetKeep()))
		return err
	}
	table := output.NewTable(output.Left("ID"), output.Left("REMOVED"), output.Left("EXPIRES"), output.Left("OWNER"), output.Right("SIZE"), output.Right("INSIDE"), output.Left("PATH"))
	owners := accounts.UserNames{}
	for _, e := range o.entries {
		d := e.Details
		size, inside, name := output.Size(d.GetSize()), "-", o.typed(e.Path)
		if d.GetMode()&syscall.S_IFMT == syscall.S_IFDIR {
			if size, name = "-", name+"/"; e.Inside > 0 {
				size, inside = output.Size(e.InsideSize), fmt.Sprint(e.Inside)
			}
		}
		table.Row(strconv.FormatInt(e.Removed, idBase), time.Unix(0, e.Removed).Format(time.DateTime), time.Unix(0, e.Expires).Format("2006-01-02 15:04"), owners.OrNumber(d.GetUid()), size, inside, name)
	}
	return table.Print(w)
}

type listing struct {
	Keep    uint32  `json:"keep_seconds"`
	Entries []entry `json:"entries"`
}

type entry struct {
	ID string `json:"id"`
	output.JSONPath
	Type       string    `json:"type"`
	Mode       string    `json:"mode"`
	UID        uint32    `json:"uid"`
	GID        uint32    `json:"gid"`
	Size       int64     `json:"size_bytes"`
	Modified   time.Time `json:"modified"`
	Removed    time.Time `json:"removed"`
	Expires    time.Time `json:"expires"`
	Inside     uint64    `json:"inside_entries,omitempty"`
	InsideSize int64     `json:"inside_bytes,omitempty"`
}

func (o *outcome) listing() listing {
	l := listing{Keep: o.last.GetKeep(), Entries: []entry{}}
	for _, e := range o.entries {
		d := e.Details
		l.Entries = append(l.Entries, entry{
			ID: strconv.FormatInt(e.Removed, idBase), JSONPath: o.fromRoot(e.Path), Type: output.TypeWord(d.GetMode()),
			Mode: fmt.Sprintf("%04o", d.GetMode()&0o7777), UID: d.GetUid(), GID: d.GetGid(), Size: d.GetSize(),
			Modified: time.Unix(0, d.GetMtime()).UTC(), Removed: time.Unix(0, e.Removed).UTC(), Expires: time.Unix(0, e.Expires).UTC(),
			Inside: e.Inside, InsideSize: e.InsideSize,
		})
	}
	return l
}
