package layouts

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

// drawnUnits keeps the drawing within 80 columns.
const drawnUnits = 40

func layoutGetCommand(flags *cli.ClusterFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "get PATH",
		Short: "Show a file's layout and where its data is, or a folder's layout",
		Long: `Show a file's layout, and draw which servers hold which of its stripe units. For
a folder, show the fields that it gives to new files.

The drawing has a row for each object and a column for each stripe unit, from the
start of the file. # is a unit of the file, and + one that is past its end.

` + locate.PathHelp,
		Example: "  pfs layout get /mnt/pfs/run/out.h5\n  pfs layout get --json pfs:/run",
		Args:    cli.Takes("PATH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Path(*flags, args[0])
			if err != nil {
				return err
			}
			stored, err := getLayout(cmd.Context(), at)
			if err != nil {
				return err
			}
			report, err := reportOf(stored)
			if err != nil {
				return err
			}
			if asJSON {
				return output.PrintJSON(cmd.OutOrStdout(), report)
			}
			return report.print(cmd.OutOrStdout())
		},
	}
	output.AddJSONFlag(cmd, &asJSON)
	return cmd
}

// layoutFields is a layout without its JSON methods, so that a struct can embed it and add fields.
type layoutFields layout.Layout

type layoutReport struct {
	layoutFields
	*fileReport // nil for a folder
}

type fileReport struct {
	Size    int64          `json:"apparent_bytes"`
	Inline  bool           `json:"inline"`
	Objects []objectReport `json:"objects"`
	// Parity is absent unless the file has it. The copies are then those that a write would give it.
	Parity        layout.Parity  `json:"parity,omitzero"`
	ParityObjects []objectReport `json:"parity_objects,omitempty"`
	pattern       striping.Map
}

type objectReport struct {
	Servers []layout.ServerID `json:"servers"`
	// Size is the object's share of the file, with the holes.
	Size int64 `json:"apparent_bytes"`
}

func reportOf(s storedLayout) (layoutReport, error) {
	if s.info.IsDir() {
		return layoutReport{layoutFields: layoutFields(s.layout)}, nil
	}
	pattern, err := striping.New(s.layout)
	if err != nil {
		return layoutReport{}, err
	}
	if len(s.placement.Servers) != pattern.Objects() {
		return layoutReport{}, errors.New("the layout has just changed: try again")
	}
	file := &fileReport{Size: s.info.Size(), Inline: s.placement.Inline, Parity: s.placement.Parity, pattern: pattern}
	for i, servers := range s.placement.Servers {
		file.Objects = append(file.Objects, objectReport{servers, pattern.ObjectSize(i, file.striped())})
	}
	for _, servers := range s.placement.ParityServers {
		file.ParityObjects = append(file.ParityObjects, objectReport{servers, file.Objects[0].Size})
	}
	return layoutReport{layoutFields(s.layout), file}, nil
}

// striped returns how much of the file is in its objects.
func (f *fileReport) striped() int64 {
	if f.Inline {
		return 0
	}
	return f.Size
}

func (r layoutReport) print(w io.Writer) error {
	fields := output.NewTable()
	for field := range strings.FieldsSeq(layout.Layout(r.layoutFields).String()) {
		key, value, _ := strings.Cut(field, "=")
		if key == "copies" && r.fileReport != nil && !r.Parity.IsZero() {
			key, value = "parity", fmt.Sprintf("%v, and %s copies once it is written", r.Parity, value)
		}
		fields.Row(key, value)
	}
	text := fields.String()
	switch {
	case r.fileReport != nil:
		text += "\n" + r.draw()
	case layout.Layout(r.layoutFields).String() == "":
		text = "This folder sets no layout, so new files in it get the defaults.\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

func (f *fileReport) draw() string {
	rows := make([][]byte, len(f.Objects))
	for i := range rows {
		rows[i] = []byte(strings.Repeat(".", drawnUnits))
	}
	var end int64
	for unit := range drawnUnits {
		object, _, length := f.pattern.Locate(end)
		if rows[object][unit] = '+'; end < f.striped() {
			rows[object][unit] = '#'
		}
		end += length
	}
	t := output.NewTable(output.Right("OBJECT"), output.Left("SERVERS"), output.Right("HOLDS"), output.Right("FROM"), output.Left("UNITS OF THE FIRST "+output.Size(end)))
	for i, object := range f.Objects {
		from := f.pattern.FileSize(i, 1) - 1
		t.Row(fmt.Sprint(i), cmp.Or(output.IDs(object.Servers), "none"), output.Size(object.Size), output.Size(from), string(rows[i]))
	}
	for i, object := range f.ParityObjects {
		t.Row(fmt.Sprint(len(f.Objects)+i), cmp.Or(output.IDs(object.Servers), "none"), output.Size(object.Size), "-", "parity")
	}
	if f.Inline && f.Size > 0 {
		return "The file is inline: the metadata server holds its data. Once more is written:\n" + t.String()
	}
	return t.String()
}
