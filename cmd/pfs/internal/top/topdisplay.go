package top

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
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
	asJSON, begun bool
}

func (p *pages) show(s sample) error {
	if p.asJSON {
		return output.PrintJSONLine(p.out, s)
	}
	page := strings.Join(s.lines(), "\n")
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
type screen struct{ out *os.File }

func (s screen) show(next sample) error { return s.draw(next.lines()) }

func (s screen) waiting(cause error) {
	_ = s.draw([]string{"Waiting for the metadata server: " + output.Plain(cause.Error())}) // the next sample's error will do
}

func (s screen) draw(lines []string) error {
	const home, noWrap, wrap, clearLine, clearBelow = "\x1b[H", "\x1b[?7l", "\x1b[?7h", "\x1b[2K", "\x1b[J"
	// One line is left for the cursor. If the terminal's size is unknown, all lines are drawn.
	if _, height, _ := term.GetSize(int(s.out.Fd())); height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], "and "+output.Count(len(lines)-height+2, "more line"))
	}
	_, err := s.out.WriteString(home + noWrap + clearLine + strings.Join(lines, "\n"+clearLine) + "\n" + clearBelow + wrap)
	return err
}

func (s sample) lines() []string {
	figures := []output.Column{output.Right("READ/S"), output.Right("WRITE/S"), output.Right("OPS/S"), output.Right("LATENCY")}
	servers := output.NewTable(slices.Concat([]output.Column{output.Left("SERVER")}, figures, []output.Column{output.Left("ADDRESS")})...)
	row := func(t output.Table, first string, figures []string, last ...string) {
		t.Row(slices.Concat([]string{first}, figures, last)...)
	}
	row(servers, "meta", append([]string{"-", "-"}, s.Meta.cells()[2:]...), "")
	for _, server := range s.Servers {
		if server.State != health.Up {
			server.Addr += " (" + server.State + ")"
		}
		row(servers, fmt.Sprint(server.ID), server.cells(), server.Addr)
	}
	row(servers, "all io", new(s.total()).cells(), "")
	text := fmt.Sprintf("%s, %s, %s\n\n%s", s.Time.Format(time.TimeOnly), output.Count(len(s.Servers), "I/O server"), output.Count(len(s.Clients), "client"), servers)

	clients := output.NewTable(slices.Concat([]output.Column{output.Left("SESSION")}, figures, []output.Column{output.Left("HOST"), output.Right("PID"), output.Left("CLIENT")})...)
	for _, c := range s.Clients {
		if c.UID != nil {
			c.Name += fmt.Sprintf(" (uid %d)", *c.UID)
		}
		row(clients, fmt.Sprint(c.Session), c.cells(), c.Host, fmt.Sprint(c.PID), c.Name)
	}
	if len(s.Clients) > 0 {
		text += "\n" + clients.String()
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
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
