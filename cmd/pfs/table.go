package main

import (
	"io"

	pretty "github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// A table aligns its cells, and escapes them.
type table struct{ writer pretty.Writer }

type column struct {
	heading string
	align   text.Align
}

func left(heading string) column  { return column{heading, text.AlignLeft} }
func right(heading string) column { return column{heading, text.AlignRight} }

// newTable with no columns returns a table that has no headings.
func newTable(columns ...column) table {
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
	return table{w}
}

func (t table) row(cells ...string) {
	row := make(pretty.Row, len(cells))
	for i, cell := range cells {
		row[i] = plain(cell)
	}
	t.writer.AppendRow(row)
}

func (t table) String() string { return t.writer.Render() + "\n" }

func (t table) print(w io.Writer) error {
	_, err := io.WriteString(w, t.String())
	return err
}
