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

func (s *site) wantDurable(want layout.Durability, paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		var l layout.Layout
		check(s.t, json.Unmarshal([]byte(s.pfs(s.today, "layout", "get", "--json", "pfs:/"+path)), &l))
		expect.Equal(s.t, "the durability of "+path, l.Durable, want)
	}
}

func TestDurabilityMeetsTheRelease(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 2, "")
	old, today := s.mount(s.old, "old"), s.mount(s.today, "today")
	data := gen.Bytes(1, 100<<10)
	cluster.Put(t, s.Path("source"), data)
	s.Run("mkdir", old.Path("d"))
	s.Run("cp", "source", old.Path("f"))
	wantRefusals := func() {
		const refusal = "durable=fsync needs format 2: upgrade all servers, and run pfs upgrade --finish"
		for _, path := range []string{"pfs:/d", "pfs:/f", "pfs:/new", today.Path("d"), today.Path("new")} {
			s.refused(refusal, "layout", "set", "--durable", "fsync", path)
		}
		s.refused(refusal, "migrate", "--durable", "fsync", "pfs:/f")
		s.refused(refusal, "migrate", "--durable", "fsync", "--stripe-size", "8K", "pfs:/f")
		s.refused("older pfs, which has no --durable", "layout", "set", "--durable", "fsync", old.Path("d"))
		s.pfs(s.today, "layout", "set", "--durable", "close", "pfs:/f")
		s.wantDurable(0, "d", "f")
		expect.Text(t, s.pfs(s.today, "layout", "get", "pfs:/f"), "stripe_size   1MiB")
		expect.Equal(t, "the names", s.Run("ls", old.Dir), "d\nf\n")
	}
	wantRefusals()
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	wantRefusals()
	s.await(s.today, "upgrade", "--finish")

	s.pfs(s.today, "layout", "set", "--durable", "fsync", "--stripe-size", "64K", today.Path("d"))
	s.pfs(s.today, "layout", "set", "--durable", "fsync", today.Path("f"))
	s.pfs(s.old, "layout", "set", "--stripe-count", "1", "pfs:/d")
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.stripe_size"))
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.layout"))
	s.Run("mkdir", old.Path("d/sub"))
	s.Run("cp", "source", old.Path("d/new"))
	s.pfs(s.old, "migrate", "--stripe-size", "8K", "pfs:/f")
	s.wantDurable(layout.DurableAtSync, "d", "d/sub", "d/new", "f")
	expect.File(t, today.Path("f"), data)

	// Nor does a file gain the setting of its folder.
	s.pfs(s.today, "layout", "set", "--durable", "close", today.Path("d/new"))
	s.pfs(s.old, "migrate", "--stripe-size", "8K", "pfs:/d/new")
	s.wantDurable(0, "d/new")
}
