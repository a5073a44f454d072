package failover

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	quick      = 4 * time.Second
	standingBy = "\tstanding by\t"
)

// Each test runs apart. Otherwise a process that one starts would wait for the failover
// of another, to close its copies of the open files.
func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}

// A site is a cluster with two metadata servers. None of it has been started.
type site struct {
	*cluster.Cluster
	t     *testing.T
	metas []*cluster.Server
}

func newSite(t *testing.T, store string, sessionTimeout time.Duration) *site {
	s := &site{Cluster: cluster.New(t, cluster.Config{}), t: t}
	for i := range 2 {
		s.metas = append(s.metas, s.newMeta(fmt.Sprint("meta", i+1), s.FreeAddr(), "--store", store, "--session-timeout", sessionTimeout.String()))
	}
	s.Addr = s.metas[0].Addr + "," + s.metas[1].Addr
	s.AddIO()
	s.AddIO()
	return s
}

func (s *site) newMeta(name, addr string, flags ...string) *cluster.Server {
	args := append([]string{"pfsd", "meta", "--dir", s.Path(name), "--listen", addr, "--key", s.KeyFile}, flags...)
	return &cluster.Server{Process: s.Daemon(name, cluster.Serving, args...), Dir: s.Path(name), Addr: addr}
}

func startSite(t *testing.T, pair *pgtest.Pair, sessionTimeout time.Duration) *site {
	s := newSite(t, pair.URL(pair.NewDatabase()), sessionTimeout)
	s.start()
	return s
}

// start starts all at once, so the metadata servers race to make the tables.
func (s *site) start() {
	for _, server := range slices.Concat(s.metas, s.IO) {
		server.Launch()
	}
	for _, server := range s.IO {
		server.AwaitReady()
	}
}

// serves reports whether the server last said that it does.
func serves(m *cluster.Server) bool {
	out := m.Output()
	return m.Running() && strings.LastIndex(out, cluster.Serving) > strings.LastIndex(out, standingBy)
}

// roles waits until one server is active and the other stands by.
func (s *site) roles() (active, standby *cluster.Server) {
	s.t.Helper()
	cluster.Await(s.t, "one active metadata server", func() bool {
		if active, standby = s.metas[0], s.metas[1]; !serves(active) {
			active, standby = standby, active
		}
		return serves(active) && !serves(standby) && strings.Contains(standby.Output(), standingBy)
	})
	return active, standby
}

func (s *site) awaitServing(m *cluster.Server) {
	s.t.Helper()
	began := time.Now()
	cluster.Await(s.t, "the standby to take over", func() bool { return serves(m) })
	s.t.Logf("a standby served after %v", time.Since(began).Round(10*time.Millisecond))
}

var check = expect.NoError
