package main

import (
	"bytes"
	"html/template"
	"math"
	"os"
)

// A bar is pfs's speed at some work, as a multiple of another filesystem's.
type bar struct {
	Label string
	Ratio float64
}

// The chart brings its own background, so it reads the same on light and dark pages.
var chart = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{{.Height}}" viewBox="0 0 720 {{.Height}}" font-family="sans-serif" font-size="14" fill="#1f2328" role="img">
<title>Speed of pfs as a multiple of {{.Other}}</title>
<rect width="720" height="{{.Height}}" rx="8" fill="#f6f8fa"/>
<text x="20" y="30" font-size="16" font-weight="bold">Speed of pfs as a multiple of {{.Other}}</text>
<g transform="translate(150 48)">
{{- range .Rows}}
<g transform="translate(0 {{.Y}})"><text x="-10" y="14" text-anchor="end">{{.Label}}</text><rect width="{{.Width}}" height="18" fill="{{if lt .Ratio 1.0}}#d4772c{{else}}#2f81d6{{end}}"/><text x="{{.End}}" dx="6" y="14">{{printf "%.2f" .Ratio}}×</text></g>
{{- end}}
<line x1="{{.Even}}" x2="{{.Even}}" y1="-4" y2="{{.Bottom}}" stroke="#1f2328" stroke-dasharray="4 3"/>
<text x="{{.Even}}" y="{{.Bottom}}" dy="16" text-anchor="middle">{{.Other}} = 1</text>
</g>
</svg>
`))

func drawChart(path, other string, bars []bar) error {
	const pitch, longest, margins = 26, 500, 80
	type row struct {
		bar
		Y          int
		Width, End float64
	}
	most := 1.0
	for _, b := range bars {
		most = max(most, b.Ratio)
	}
	length := func(ratio float64) float64 { return math.Round(ratio / most * longest) }
	var rows []row
	for i, b := range bars {
		rows = append(rows, row{b, i * pitch, length(b.Ratio), length(max(b.Ratio, 1))})
	}
	var svg bytes.Buffer
	err := chart.Execute(&svg, struct {
		Other          string
		Rows           []row
		Even           float64
		Bottom, Height int
	}{other, rows, length(1), len(rows) * pitch, len(rows)*pitch + margins})
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
