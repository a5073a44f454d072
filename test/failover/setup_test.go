package failover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestSetup(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	pair := pgtest.Start(t)
	t.Run("from one store to the other", func(t *testing.T) { testMoves(t, pair) })
	t.Run("from a log", func(t *testing.T) { testRestoreOfALog(t, pair) })
	t.Run("mistakes", func(t *testing.T) { testMistakes(t, pair) })
}

func testMoves(t *testing.T, pair *pgtest.Pair) {
	url := pair.URL(pair.NewDatabase())
	s := newSite(t, url, quick)
	backup := s.Path("backup")
	var names []string
	// visit checks the files of earlier visits, adds its own, and backs up.
	visit := func(name string) {
		m := s.Mount()
		names = append(names, name)
		check(t, errors.Join(os.WriteFile(m.Path(name), []byte(name), 0o644), os.WriteFile(m.Path(name+".large"), content(name), 0o644)))
		for _, name := range names {
			small, err := os.ReadFile(m.Path(name))
			check(t, err)
			if large, err := os.ReadFile(m.Path(name + ".large")); string(small) != name || !slices.Equal(large, content(name)) {
				t.Errorf("the files of %s have changed: %v", name, err)
			}
		}
		m.Stop()
		s.PFS("fsck")
		s.PFS("backup", backup)
	}
	awaitRestored := func() {
		cluster.Await(t, "the I/O servers to report", func() bool {
			return strings.Count(s.Status("--json"), `"up"`) == len(s.IO) && s.Try(s.Command("pfs", "fsck")...).Status == 0
		})
	}

	first := s.newMeta("pebble1", s.metas[0].Addr)
	first.Start()
	s.IO[0].Start()
	s.IO[1].Start()
	visit("pebble")
	first.Stop()

	s.metas[1].Args = append(s.metas[1].Args, "--restore", backup)
	s.metas[1].Start()
	s.metas[0].Launch()
	awaitRestored()
	s.refused("has a namespace already", "--dir", s.Path("again"), "--store", url, "--restore", backup)
	visit("postgres")
	s.metas[0].Stop()
	s.metas[1].Stop()
	s.refused("belongs to a metadata server, not", "--dir", first.Dir, "--store", url)
	s.refused("belongs to a metadata server with --store", "--dir", s.metas[1].Dir)
	s.refused("the database is empty", "--dir", s.metas[1].Dir, "--store", pair.URL(pair.NewDatabase()))

	s.newMeta("pebble2", s.metas[0].Addr, "--restore", backup).Start()
	awaitRestored()
	visit("pebble again")
}

// refused runs a metadata server that must not start, and returns what it printed.
func (s *site) refused(want string, flags ...string) string {
	s.t.Helper()
	r := s.Try(append([]string{"pfsd", "meta", "--listen", "127.0.0.1:0", "--key", s.KeyFile}, flags...)...)
	if r.Status != 1 || !strings.Contains(r.Stderr, want) {
		s.t.Errorf("%q: status %d and %q, want %q", flags, r.Status, r.Stderr, want)
	}
	return r.Stderr
}

func testMistakes(t *testing.T, pair *pgtest.Pair) {
	name := pair.NewDatabase()
	url := pair.URL(name)
	s := newSite(t, url, quick)
	check(t, os.WriteFile(s.Path("wrong"), []byte("*:*:*:pfs:sesame\n"), 0o600))
	for store, want := range map[string]string{
		"": "--store is empty",
		strings.Replace(url, "pfs@", "pfs:sesame@", 1):          "PGPASSFILE",
		strings.Replace(url, pair.PassFile, s.Path("wrong"), 1): "password authentication failed",
		pair.URL("missing"):  "does not exist",
		pair.URL("postgres"): "permission denied",
	} {
		if said := s.refused(want, "--dir", s.Path("new"), "--store", store); strings.Contains(said, "sesame") || strings.Count(said, "\n") != 1 {
			t.Errorf("the message is not one line, or holds the password: %q", said)
		}
		if _, err := os.Stat(s.Path("new")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a refused start left its folder: %v", err)
		}
	}

	// The servers and the database may start in any order.
	pair.Primary.Crash()
	s.metas[0].Launch()
	s.metas[0].AwaitOutput("waiting for the database")
	pair.Primary.Start()
	s.metas[0].AwaitReady()
	s.metas[0].Stop()

	pair.Primary.Exec(name, `DELETE FROM pfs_records WHERE key = 'S'`)
	s.refused("part of a namespace", "--dir", s.Path("new"), "--store", url)
	pair.Primary.Exec(name, fmt.Sprint(`UPDATE pfs_term SET format = `, wire.NewestFormat+1))
	s.refused("newer pfs", "--dir", s.Path("new"), "--store", url)
}
