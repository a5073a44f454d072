package top

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// A display is where the samples of pfs top go.
type display interface {
	show(sample) error
	// waiting says that the next sample is late.
	waiting(cause error)
}

// pages prints one sample after another, as tables or as lines of JSON.
type pages struct {
	out           io.Writer
	view          view
	asJSON, begun bool
}

func (p *pages) show(s sample) error {
	if p.asJSON {
		return output.PrintJSONLine(p.out, s)
	}
	page := strings.Join(p.view.lines(s, math.MaxInt), "\n")
	if p.begun {
		page = "\n" + page
	}
	p.begun = true
	_, err := fmt.Fprintln(p.out, page)
	return err
}

// waiting prints nothing: the gap shows in the samples' times.
func (*pages) waiting(error) {}

// A screen draws each sample over the last.
type screen struct {
	out  *os.File
	view view
}

func (s screen) show(next sample) error { return s.draw(s.view.lines(next, s.room())) }

// room leaves one line for the cursor. If the terminal's size is unknown, all lines are drawn.
func (s screen) room() int {
	if _, height, _ := term.GetSize(int(s.out.Fd())); height > 2 {
		return height - 1
	}
	return math.MaxInt
}

func (s screen) waiting(cause error) {
	_ = s.draw([]string{"Waiting for the metadata server: " + output.Plain(cause.Error())}) // the next sample's error will do
}

func (s screen) draw(lines []string) error {
	const home, noWrap, wrap, clearLine, clearBelow = "\x1b[H", "\x1b[?7l", "\x1b[?7h", "\x1b[2K", "\x1b[J"
	if room := s.room(); len(lines) > room {
		lines = append(lines[:room-1], "and "+output.Count(len(lines)-room+1, "more line"))
	}
	_, err := s.out.WriteString(home + noWrap + clearLine + strings.Join(lines, "\n"+clearLine) + "\n" + clearBelow + wrap)
	return err
}

// cells are padded, so that the columns don't move between samples.
func (r *rates) cells() []string {
	if r == nil {
		return []string{"-", "-", "-", "-"}
	}
	latency := "-"
	switch {
	case r.Latency >= 1:
		latency = fmt.Sprintf("%.1fs", r.Latency)
	case r.Latency >= 1e-3:
		latency = fmt.Sprintf("%.1fms", r.Latency*1e3)
	case r.Operations > 0:
		latency = fmt.Sprintf("%.0fµs", r.Latency*1e6)
	}
	return []string{
		fmt.Sprintf("%8s", output.Size(uint64(r.Read))), fmt.Sprintf("%8s", output.Size(uint64(r.Written))),
		fmt.Sprintf("%6.0f", math.Ceil(r.Operations)), latency,
	}
}
