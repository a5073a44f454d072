package upgrade

import (
	"encoding/json"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (s *site) wantPool(path string, want layout.Pool) {
	s.t.Helper()
	var l layout.Layout
	check(s.t, json.Unmarshal([]byte(s.pfs(s.today, "layout", "get", "--json", "pfs:/"+path)), &l))
	expect.Equal(s.t, "the pool of "+path, l.Pool, want)
}

func TestPoolsMeetTheRelease(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 1, "")
	old := s.mount(s.old, "old")
	s.Run("mkdir", old.Path("d"))
	wantRefusals := func() {
		s.refused("pfs upgrade --finish", "layout", "set", "--pool", "ssd", "pfs:/d")
		s.refused("pfs upgrade --finish", "quota", "set", "--pool", "ssd", "--bytes", "1G", "--user", "0")
		s.refused("the mount runs an older pfs", "layout", "set", "--pool", "ssd", old.Path("d"))
		joined := s.Try(s.today.program("pfsd"), "io", "--dir", s.Path("early"), "--listen", s.FreeAddr(), "--meta", s.Addr, "--key", s.KeyFile, "--pool", "ssd")
		expect.Text(t, joined.Stderr, "pools need format 2", "pfs upgrade --finish")
	}
	wantRefusals()
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	wantRefusals()
	s.await(s.today, "upgrade", "--finish")
	s.AddIO("--pool", "ssd").Start()
	s.AddIO("--pool", "hdd").Start()

	// The release changes a folder's layout, and makes a file there.
	data := gen.Bytes(1, 100<<10)
	cluster.Put(t, s.Path("source"), data)
	s.pfs(s.today, "layout", "set", "--pool", "ssd", "--spill", "hdd", "pfs:/d")
	s.pfs(s.old, "layout", "set", "--stripe-size", "64K", "pfs:/d")
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.layout"))
	expect.Text(t, s.pfs(s.today, "layout", "get", "pfs:/d"), "ssd", "hdd")
	pools := map[string]layout.Pool{"d/ssd": "ssd", "d/hdd": "hdd", "d/default": ""}
	for name := range pools {
		s.Run("cp", "source", old.Path(name))
		s.wantPool(name, "ssd")
		s.pfs(s.today, "migrate", "--pool", name[len("d/"):], "pfs:/"+name)
	}

	// It migrates and replaces files that are in other pools than their folder.
	for name, pool := range pools {
		s.pfs(s.old, "migrate", "--stripe-size", "8K", "pfs:/"+name)
		s.pfs(s.old, "cp", "source", "pfs:/"+name)
		s.pfs(s.old, "cp", "source", old.Path(name))
		s.wantPool(name, pool)
	}

	// Where the server guesses wrong, the file stays as it was.
	s.try(s.old, "migrate", "-r", "--stripe-size", "16K", "pfs:/d")
	for name, pool := range pools {
		if first := s.try(s.old, "cp", "source", old.Path(name)); first.Status != 0 {
			expect.Text(t, first.Stderr, "busy")
			s.pfs(s.old, "cp", "source", old.Path(name))
		}
		s.wantPool(name, pool)
		expect.File(t, old.Path(name), data)
	}

	// A plain rename is no copy.
	s.Run("mv", old.Path("d/hdd"), old.Path("d/ssd"))
	s.wantPool("d/ssd", "hdd")
}
