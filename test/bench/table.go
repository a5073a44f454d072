package main

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// english prints numbers with separators.
var english = message.NewPrinter(language.English)

// A table has a label and then figures in each row. The first row is its head.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (o *options) print(title string, t table) {
	fmt.Fprintf(o.output, "## %s\n\n", title)
	for i, row := range t {
		fmt.Fprintln(o.output, "|", strings.Join(row, " | "), "|")
		if i == 0 {
			fmt.Fprintln(o.output, "|---|"+strings.Repeat("--:|", len(row)-1))
		}
	}
	fmt.Fprintln(o.output)
}

func whole(x float64) string              { return english.Sprintf("%.0f", x) }
func ratio(x float64) string              { return english.Sprintf("%.2f", x) }
func percent(x float64) string            { return whole(100*x) + "%" }
func mebibytes(n uint64) string           { return whole(float64(n)/mib) + " MiB" }
func throughput(x float64) string         { return whole(x) + " MiB/s" }
func milliseconds(seconds float64) string { return whole(1000*seconds) + " ms" }

// samples has the figures of each round, by name.
type samples struct {
	names  []string // in the order of their first figures
	values map[string][]float64
}

func (s *samples) add(name string, value float64) {
	if s.values == nil {
		s.values = map[string][]float64{}
	}
	if s.values[name] == nil {
		s.names = append(s.names, name)
	}
	s.values[name] = append(s.values[name], value)
}

func (s *samples) median(name string) float64 {
	sorted := slices.Sorted(slices.Values(s.values[name]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A recorder times the work of one contestant.
type recorder struct {
	*trial
	who     string
	samples *samples
}

// row notes the rate of work, which returns how many units it got through.
func (r recorder) row(name string, work func() float64) {
	value := rate(work)
	r.samples.add(name, value)
	r.Logf("%s: %s: %.0f", r.who, name, value)
}
