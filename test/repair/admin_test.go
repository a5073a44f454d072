package repair

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A status is what scripts read of pfs status --json.
type status struct {
	Problems, Warnings []string
	DamagedFiles       int `json:"damaged_files"`
	Groups             struct{ Degraded, Unavailable, Healing, Moving, Auditing int }
	Servers            []struct{ State, Role string }
	Metadata           struct {
		Copies      int
		InlineFiles int      `json:"inline_files"`
		LogServers  []int    `json:"log_servers"`
		AtRisk      *float64 `json:"at_risk_seconds"`
	}

	exit int
	// text has all that the command printed.
	text string
}

// status is empty but for its exit status and text if the metadata server gives none.
func (r *rig) status() status {
	r.t.Helper()
	result := r.try("status", "--json")
	s := status{exit: result.Status, text: result.Stdout + result.Stderr}
	if result.Stdout != "" {
		check(r.t, json.Unmarshal([]byte(result.Stdout), &s))
	}
	return s
}

func (r *rig) awaitStatus(what string, holds func(status) bool) (s status) {
	r.t.Helper()
	held := false
	defer func() {
		r.t.Helper()
		if !held {
			r.t.Logf("the last status, with exit status %d:\n%s", s.exit, s.text)
		}
	}()
	cluster.Await(r.t, what, func() bool {
		s = r.status()
		held = holds(s)
		return held
	})
	return s
}

func (s status) settled() bool {
	return len(s.Servers) > 0 && s.Groups.Degraded+s.Groups.Unavailable+s.Groups.Healing+s.Groups.Moving+s.Groups.Auditing == 0
}

func (r *rig) awaitSound() {
	r.t.Helper()
	r.awaitStatus("a sound cluster", func(s status) bool { return s.exit == 0 && s.settled() })
}

func (r *rig) awaitDown(id int) {
	r.t.Helper()
	r.awaitStatus(fmt.Sprint("server ", id, " to count as down"), func(s status) bool { return len(s.Servers) >= id && s.Servers[id-1].State == "down" })
}

// awaitDamaged waits until status, with no check having been run, counts that many files.
func (r *rig) awaitDamaged(count int) {
	r.t.Helper()
	s := r.awaitStatus(fmt.Sprint("status to count ", count, " damaged files"), func(s status) bool { return len(s.Servers) > 0 && s.Groups.Auditing == 0 && s.DamagedFiles == count })
	if text := r.Status(); count > 0 && (s.exit != 1 || strings.Contains(text, "Nothing is wrong")) {
		r.t.Fatalf("with damaged files, status exits with %d and says:\n%s", s.exit, text)
	}
}

// wantListed wants pfs fsck to name those files as damaged, and no others.
func (r *rig) wantListed(names ...string) {
	r.t.Helper()
	result := r.try("fsck", "--json")
	var report struct{ Problems []struct{ Kind, Path string } }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		r.t.Fatalf("pfs fsck: %+v", result)
	}
	var listed []string
	for _, p := range report.Problems {
		if p.Path != "" {
			listed = append(listed, strings.TrimPrefix(p.Path, "/"))
		}
	}
	r.wantNames("pfs fsck", listed, names)
}

func (r *rig) wantNames(lister string, got, want []string) {
	r.t.Helper()
	got, want = slices.Compact(slices.Sorted(slices.Values(got))), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s lists %q, want %q", lister, got, want)
	}
}

// removeLost returns the names of the files that the command says have lost data.
func (r *rig) removeLost(id int) []string {
	r.t.Helper()
	r.awaitDown(id)
	return strings.Fields(strings.ReplaceAll(r.PFS("remove", "--lost", fmt.Sprint(id)), "/", ""))
}

// replace starts a server on an empty folder, in place of the one that it was.
func (r *rig) replace(id int) {
	r.t.Helper()
	s := r.server(id)
	r.wipe(s)
	r.awaitDown(id)
	usual := s.Args
	s.Args = append(slices.Clone(usual), "--replace", fmt.Sprint(id))
	s.Start()
	s.Args = usual
}

// restore starts the metadata server on an empty folder, from a backup.
func (r *rig) restore(backup string) {
	r.t.Helper()
	r.wipe(r.Meta)
	usual := r.Meta.Args
	r.Meta.Args = append(slices.Clone(usual), "--restore", backup)
	r.Meta.Launch()
	r.Meta.Args = usual
	r.startAll()
}

func (r *rig) wantNoDamage() {
	r.t.Helper()
	r.awaitSound()
	expect.Text(r.t, r.PFS("fsck"), "no damage")
	expect.Text(r.t, r.PFS("scrub"), "no damage")
}

// get returns a page of the metadata server's HTTP port.
func (r *rig) get(path string) (code int, body string) {
	r.t.Helper()
	reply, err := (&http.Client{Timeout: time.Minute}).Get("http://" + r.metrics + path)
	check(r.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	check(r.t, err)
	return reply.StatusCode, string(text)
}

func (r *rig) awaitMetric(line string) {
	r.t.Helper()
	cluster.Await(r.t, "the metric "+line, func() bool {
		_, metrics := r.get("/metrics")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}
