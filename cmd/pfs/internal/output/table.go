package output

import (
	"io"

	pretty "github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// A Table aligns its cells, and escapes them.
type Table struct{ writer pretty.Writer }

// A Column is the heading and the alignment of a column.
type Column struct {
	heading string
	align   text.Align
}

// Left returns a column that is aligned to the left.
func Left(heading string) Column { return Column{heading, text.AlignLeft} }

// Right returns a column that is aligned to the right.
func Right(heading string) Column { return Column{heading, text.AlignRight} }

// NewTable with no columns returns a table that has no headings.
func NewTable(columns ...Column) Table {
	w := pretty.NewWriter()
	w.SetStyle(pretty.Style{Box: pretty.BoxStyle{PaddingRight: "  "}})
	w.SuppressTrailingSpaces()
	var headings pretty.Row
	var configs []pretty.ColumnConfig
	for i, c := range columns {
		headings = append(headings, c.heading)
		configs = append(configs, pretty.ColumnConfig{Number: i + 1, Align: c.align, AlignHeader: c.align})
	}
	if len(columns) > 0 {
		w.AppendHeader(headings)
	}
	w.SetColumnConfigs(configs)
	return Table{w}
}

// Row adds a row.
func (t Table) Row(cells ...string) {
	row := make(pretty.Row, len(cells))
	for i, cell := range cells {
		row[i] = Plain(cell)
	}
	t.writer.AppendRow(row)
}

func (t Table) String() string { return t.writer.Render() + "\n" }

// Print writes the table.
func (t Table) Print(w io.Writer) error {
	_, err := io.WriteString(w, t.String())
	return err
}
