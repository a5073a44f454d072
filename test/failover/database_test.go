package failover

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/test/internal/cluster"
)

// Clients still reach a server that has lost its database, so it has to step down by itself.
func TestCutFromTheDatabase(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	pair := pgtest.Start(t)
	name := pair.NewDatabase()
	s, links := newSite(t, "", quick), map[*cluster.Server]*pgtest.Link{}
	for _, m := range s.metas {
		links[m] = pair.Primary.NewLink()
		m.Args[slices.Index(m.Args, "--store")+1] = pair.URLThrough(links[m], name)
	}
	s.start()
	s.underLoad(pair, func(s *site, l *load) {
		// In the second round the server that was cut off in the first takes over.
		for _, cut := range []func(*pgtest.Link){(*pgtest.Link).Cut, (*pgtest.Link).CutReplies} {
			active, standby := s.roles()
			cut(links[active])
			s.awaitServing(standby)
			l.progress()
			cluster.Await(t, "the server that is cut off to stand by", func() bool { return !serves(active) })
			links[active].Repair() // its last commit may arrive only now
			l.progress()
		}
	})
}

// A pausedWriter calls pause before its first write.
type pausedWriter struct {
	io.Writer
	pause func()
}

func (w pausedWriter) Write(p []byte) (int, error) {
	w.pause()
	return w.Writer.Write(p)
}

func TestSlowBackup(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	pair := pgtest.Start(t)
	name, link := pair.NewDatabase(), pair.Primary.NewLink()
	s := newSite(t, pair.URLThrough(link, name), 10*quick)
	s.start()
	active, _ := s.roles()
	// The files are more than a page of the scan, and than the queue of a backup.
	const files = 120
	c, data := s.Dial(), make([]byte, 64<<10)
	s.PFS("layout", "set", "--inline-size", "64K", "pfs:/")
	for i := range files {
		check(t, c.WriteFile(t.Context(), fmt.Sprint("old", i), data, 0o644))
	}
	key, err := auth.Load(s.KeyFile)
	check(t, err)
	pool := rpc.NewPool(rpc.Endpoint{Addr: active.Addr, Key: key, TLS: true})
	defer pool.Close()
	file, err := os.Create(s.Path("backup"))
	check(t, err)
	_, err = admin.Backup(t.Context(), pool, pausedWriter{file, sync.OnceFunc(func() {
		link.Reset()
		for i := range files {
			check(t, c.Remove(t.Context(), fmt.Sprint("old", i)))
		}
		check(t, c.Mkdir(t.Context(), "newer", 0o755))
	})})
	check(t, errors.Join(err, file.Close()))
	list := s.Try("pfs", "backup", "--list", file.Name()).Stdout
	if strings.Count(list, "/old") != files || strings.Contains(list, "newer") {
		t.Errorf("the backup is not of the moment at which it began:\n%s", list)
	}
	if strings.Contains(active.Log(), "no longer the active") {
		t.Error("broken connections deposed the server")
	}
	testRiskInStatus(t, pair, s)
}

func testRiskInStatus(t *testing.T, pair *pgtest.Pair, s *site) {
	pair.Primary.Exec("postgres", "ALTER SYSTEM SET synchronous_standby_names = '*'")
	pair.Primary.Exec("postgres", "SELECT pg_reload_conf()")
	active, _ := s.roles()
	active.AwaitOutput("one frozen standby")
	expect.Text(t, s.Status(), "Warning: with the database's synchronous_standby_names = '*'", "set it to 'ANY 1 (*)'")
}
