package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// A view says what is shown below the servers. The zero value is all clients, and the busiest
// users, jobs and processes.
type view string

const (
	byClient  view = "client"
	byUser    view = "user"
	byJob     view = "job"
	byProcess view = "process"

	// summaryRows bounds the users, the jobs and the processes of the usual view.
	summaryRows = 10
)

func parseView(typed string) (view, error) {
	v := view(strings.ToLower(strings.TrimSpace(typed)))
	if !slices.Contains([]view{"", byClient, byUser, byJob, byProcess}, v) {
		return "", fmt.Errorf("--by %q is not known: use user, job, process or client", typed)
	}
	return v, nil
}

// lines returns a sample as text. The summaries take no more than what is left of room lines.
func (v view) lines(s sample, room int) []string {
	title := fmt.Sprintf("%s, %s, %s", s.Time.Format(time.TimeOnly), output.Count(len(s.Servers), "I/O server"), output.Count(len(s.Clients), "client"))
	lines := append([]string{title}, serverSection(s).lines()...)
	sections := map[view]section{byClient: clientSection(s), byUser: userSection(s), byJob: jobSection(s), byProcess: processSection(s)}
	if v != "" {
		return append(lines, sections[v].lines()...)
	}
	if len(s.Clients) > 0 {
		lines = append(lines, sections[byClient].lines()...)
	}
	summaries := slices.DeleteFunc([]section{sections[byUser], sections[byJob], sections[byProcess]}, func(t section) bool { return len(t.rows) == 0 })
	for i, t := range summaries {
		// Each also takes a blank line and its headings.
		if fit := min((room-len(lines))/(len(summaries)-i)-2, summaryRows); fit > 0 {
			t.rows = t.rows[:min(len(t.rows), fit)]
			lines = append(lines, t.lines()...)
		}
	}
	return lines
}

// A section is a table whose first column names a row, and is followed by the row's rates.
type section struct {
	columns []output.Column
	rows    [][]string
}

func newSection(first string, last ...output.Column) section {
	return section{columns: append([]output.Column{output.Left(first), output.Right("READ/S"), output.Right("WRITE/S"), output.Right("OPS/S"), output.Right("LATENCY")}, last...)}
}

func (t *section) add(first string, figures []string, last ...string) {
	t.rows = append(t.rows, slices.Concat([]string{first}, figures, last))
}

// lines begins with a blank one.
func (t section) lines() []string {
	table := output.NewTable(t.columns...)
	for _, row := range t.rows {
		table.Row(row...)
	}
	return strings.Split("\n"+strings.TrimSuffix(table.String(), "\n"), "\n")
}

func serverSection(s sample) section {
	t := newSection("SERVER", output.Left("ADDRESS"))
	t.add("meta", append([]string{"-", "-"}, s.Meta.cells()[2:]...), "")
	for _, server := range s.Servers {
		if server.State != health.Up {
			server.Addr += " (" + server.State + ")"
		}
		t.add(fmt.Sprint(server.ID), server.cells(), server.Addr)
	}
	t.add("all io", new(s.total()).cells(), "")
	return t
}

func clientSection(s sample) section {
	t := newSection("SESSION", output.Left("HOST"), output.Right("PID"), output.Left("CLIENT"))
	for _, c := range s.Clients {
		if c.UID != nil {
			c.Name += fmt.Sprintf(" (uid %d)", *c.UID)
		}
		t.add(fmt.Sprint(c.Session), c.cells(), c.Host, fmt.Sprint(c.PID), c.Name)
	}
	return t
}

func userSection(s sample) section {
	t := newSection("USER")
	for _, u := range s.Users {
		t.add(u.label(), u.cells())
	}
	return t
}

func jobSection(s sample) section {
	t := newSection("JOB", output.Left("USER"))
	for _, j := range s.Jobs {
		t.add(fmt.Sprint(j.Job), j.cells(), j.label())
	}
	return t
}

func processSection(s sample) section {
	t := newSection("PID", output.Left("HOST"), output.Left("USER"), output.Left("JOB"), output.Left("PROCESS"))
	for _, p := range s.Processes {
		if p.PID == 0 {
			p.Name = "(others)"
		}
		t.add(idOrDash(p.PID), p.cells(), p.Host, p.label(), idOrDash(p.Job), cmp.Or(p.Name, "-"))
	}
	return t
}

func (a account) label() string {
	if a.UID == nil {
		return "(unknown)"
	}
	return cmp.Or(a.User, fmt.Sprint(*a.UID))
}

func idOrDash(id uint32) string {
	if id == 0 {
		return "-"
	}
	return fmt.Sprint(id)
}
