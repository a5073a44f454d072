package upgrade

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestTheTrashIsOffUntilAnAdminTurnsItOnAndThenCoversMountsOfTheRelease(t *testing.T) {
	s := startRelease(t, 1, "")
	old := s.mount(s.old, "old")
	expect.NoError(t, os.MkdirAll(old.Path("home", "d"), 0o755))
	for _, name := range []string{"before", "home/d/f"} {
		cluster.Put(t, old.Path(name), []byte("data"))
	}
	for _, server := range []*cluster.Server{s.Meta, s.IO[0]} {
		server.Stop()
		s.today.run(server)
		server.Start()
	}
	s.refused("pfs upgrade --finish", "trash", "set", "--keep", "1d", "pfs:/")
	s.await(s.today, "upgrade", "--finish")
	expect.NoError(t, os.Remove(old.Path("before")))
	expect.Text(t, s.pfs(s.today, "trash", "list", "pfs:/"), "nothing of yours at pfs:/. The trash is off")

	s.pfs(s.today, "trash", "set", "--keep", "1d", "pfs:/")
	expect.NoError(t, os.RemoveAll(old.Path("home")))
	s.pfs(s.today, "trash", "restore", "pfs:/home")
	data, err := os.ReadFile(old.Path("home", "d", "f"))
	expect.NoError(t, err)
	expect.Equal(t, "the file through the old mount", string(data), "data")
	s.refused("upgrade pfsmount, or write the path as pfs:/", "trash", "list", old.Dir)
}
