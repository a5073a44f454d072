package upgrade

import (
	"encoding/json"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (s *site) wantCopies(path string, copies, minimum int) {
	s.t.Helper()
	var l layout.Layout
	check(s.t, json.Unmarshal([]byte(s.pfs(s.today, "layout", "get", "--json", "pfs:/"+path)), &l))
	expect.Equal(s.t, "the copies and minimum of "+path, fmt.Sprint(l.Copies, l.MinCopies), fmt.Sprint(copies, minimum))
}

func TestMinimumOfCopiesMeetsTheRelease(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 3, "")
	old, today := s.mount(s.old, "old"), s.mount(s.today, "today")
	s.Run("mkdir", "-p", old.Path("d"), old.Path("tree/guarded"), old.Path("tree/plain"))
	wantRefusals := func() {
		for _, path := range []string{"pfs:/d", "pfs:/new", today.Path("d"), today.Path("new")} {
			s.refused("pfs upgrade --finish", "layout", "set", "--min-copies", "2", path)
		}
		s.refused("pfs upgrade --finish", "migrate", "--min-copies", "2", "pfs:/tree/guarded/f")
		s.refused("the mount runs an older pfs", "layout", "set", "--min-copies", "2", old.Path("d"))
		s.wantCopies("d", 0, 0)
		expect.Equal(t, "the names", s.Run("ls", old.Dir), "d\ntree\n")
	}
	data := gen.Bytes(1, 100<<10)
	cluster.Put(t, s.Path("source"), data)
	for _, name := range []string{"tree/guarded/f", "tree/plain/f", "tree/plain/f"} {
		s.pfs(s.today, "cp", "source", old.Path(name))
	}
	wantRefusals()
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	wantRefusals()
	s.await(s.today, "upgrade", "--finish")

	// The release changes a folder's layout.
	s.pfs(s.today, "layout", "set", "--copies", "3", "--min-copies", "3", "--stripe-size", "64K", today.Path("d"))
	s.pfs(s.old, "layout", "set", "--stripe-count", "1", "pfs:/d")
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.stripe_size"))
	s.wantCopies("d", 3, 3)
	s.pfs(s.old, "layout", "set", "--copies", "2", old.Path("d"))
	s.wantCopies("d", 2, 2)
	check(t, unix.Removexattr(old.Path("d"), "user.pfs.layout"))
	s.Run("cp", "source", old.Path("d/f"))
	s.wantCopies("d/f", 2, 2)
	check(t, unix.Removexattr(today.Path("d"), "user.pfs.min_copies"))
	s.wantCopies("d", 2, 0)

	// The release migrates and replaces a file whose folder has no minimum.
	s.pfs(s.today, "migrate", "--min-copies", "2", "pfs:/tree/guarded/f")
	for _, command := range [][]string{
		{"migrate", "--stripe-size", "8K", "pfs:/tree/guarded/f"},
		{"migrate", "-r", "--copies", "3", "pfs:/tree"},
		{"cp", "source", "pfs:/tree/guarded/f"},
	} {
		s.pfs(s.old, command...)
		expect.Text(t, s.pfs(s.today, "layout", "get", "pfs:/tree/guarded/f"), "min_copies    2", "8KiB")
		expect.File(t, old.Path("tree/guarded/f"), data)
	}
	s.wantCopies("tree/plain/f", 3, 0)
	s.pfs(s.old, "migrate", "--copies", "1", "pfs:/tree/guarded/f")
	s.wantCopies("tree/guarded/f", 1, 0)

	// Today's programs keep a file without one, in a folder that has one.
	s.pfs(s.today, "layout", "set", "--min-copies", "2", "pfs:/tree/plain")
	s.pfs(s.today, "migrate", "--stripe-size", "8K", "pfs:/tree/plain/f")
	s.pfs(s.today, "cp", "source", "pfs:/tree/plain/f")
	s.pfs(s.today, "cp", "source", today.Path("tree/plain/f"))
	s.wantCopies("tree/plain/f", 3, 0)
}
