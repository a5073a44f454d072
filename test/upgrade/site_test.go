package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/release"
	"github.com/pfs/pfs/test/internal/cluster"
)

var check = expect.NoError

const standingBy = "\tstanding by\t"

// A build is a folder with the programs of one version.
type build string

func (b build) program(name string) string { return filepath.Join(string(b), name) }

// run makes servers take this build at their next start.
func (b build) run(servers ...*cluster.Server) {
	for _, s := range servers {
		s.Args[0] = b.program("pfsd")
	}
}

// A site is a cluster whose every process may be of either build.
type site struct {
	*cluster.Cluster
	t          *testing.T
	old, today build
	metas      []*cluster.Server
}

// startRelease starts a cluster of the release. With a database it has two metadata servers.
func startRelease(t *testing.T, servers int, database string) *site {
	old := build(release.Programs(t))
	c := cluster.New(t, cluster.Config{SessionTimeout: 4 * time.Second})
	s := &site{Cluster: c, t: t, old: old, today: build(filepath.Dir(c.Program("pfsd"))), metas: []*cluster.Server{c.Meta}}
	if database != "" {
		c.Meta.Args = append(c.Meta.Args, "--store", database)
		second := &cluster.Server{Dir: c.Path("meta2"), Addr: c.FreeAddr()}
		second.Process = c.Daemon("meta2", standingBy, slices.Concat(c.Meta.Args, []string{"--dir", second.Dir, "--listen", second.Addr})...)
		s.metas, c.Addr = append(s.metas, second), c.Addr+","+second.Addr
	}
	for range servers {
		c.AddIO()
	}
	for _, server := range slices.Concat(s.metas, c.IO) {
		old.run(server)
		server.Start()
	}
	return s
}

func (s *site) mount(b build, name string) *cluster.Mount {
	testenv.FUSE(s.t)
	m := &cluster.Mount{Dir: s.Path(name)}
	m.Process = s.Daemon(name, cluster.Mounted, b.program("pfsmount"), m.Dir, "--meta", s.Addr, "--key", s.KeyFile)
	m.Start()
	return m
}

func (s *site) try(b build, args ...string) cluster.Result {
	return s.Try(s.Command(append([]string{b.program("pfs")}, args...)...)...)
}

func (s *site) pfs(b build, args ...string) string {
	s.t.Helper()
	return s.Run(s.Command(append([]string{b.program("pfs")}, args...)...)...)
}

// refused runs today's pfs, which must fail with those words.
func (s *site) refused(words string, args ...string) {
	s.t.Helper()
	if r := s.try(s.today, args...); r.Status != 1 || !strings.Contains(r.Stderr, words) {
		s.t.Fatalf("pfs %q gave %+v, want a failure that says %q", args, r, words)
	}
}

// await repeats a command until it succeeds.
func (s *site) await(b build, args ...string) {
	s.t.Helper()
	var last cluster.Result
	defer func() {
		if last.Status != 0 {
			s.t.Log(last.Stdout, last.Stderr)
		}
	}()
	cluster.Await(s.t, fmt.Sprint("pfs ", args, " to succeed"), func() bool {
		last = s.try(b, args...)
		return last.Status == 0
	})
}

// active waits for a metadata server to serve.
func (s *site) active() (found *cluster.Server) {
	s.t.Helper()
	cluster.Await(s.t, "an active metadata server", func() bool {
		for _, found = range s.metas {
			if out := found.Output(); found.Running() && strings.LastIndex(out, cluster.Serving) > strings.LastIndex(out, standingBy) {
				return true
			}
		}
		return false
	})
	return found
}

// launchMeta starts a metadata server, which may stand by or serve.
func (s *site) launchMeta(m *cluster.Server) {
	s.t.Helper()
	if m.Launch(); len(s.metas) > 1 {
		m.AwaitOutput(standingBy)
	}
	s.active()
}

// A report is what pfs upgrade --json prints.
type report struct {
	Format      int
	Interrupted bool
	Obstacles   []string
	Clients     []struct{ Name, Version string }
}

// awaitObstacles waits until the obstacles are those that have these words, in order.
func (s *site) awaitObstacles(want ...string) (r report) {
	s.t.Helper()
	cluster.Await(s.t, fmt.Sprintf("the obstacles %q", want), func() bool {
		r = report{}
		return json.Unmarshal([]byte(s.try(s.today, "upgrade", "--json").Stdout), &r) == nil && slices.EqualFunc(r.Obstacles, want, strings.Contains)
	})
	return r
}

func (s *site) formatOf(dir string) int {
	text, err := os.ReadFile(filepath.Join(dir, "pfs.json"))
	check(s.t, err)
	var label struct{ Format int }
	check(s.t, json.Unmarshal(text, &label))
	return label.Format
}

// wantRefusal starts a server of the release, which must end with those words.
func (s *site) wantRefusal(server *cluster.Server, words string) {
	s.t.Helper()
	s.old.run(server)
	server.Launch()
	expect.Equal(s.t, "the exit status", server.Wait(), 1)
	expect.Text(s.t, server.Output(), words)
	s.today.run(server)
}
