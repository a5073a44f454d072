package upgrade

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestAPurgeAllowsForMountsOfTheRelease(t *testing.T) {
	s := startRelease(t, 1, "")
	old := s.mount(s.old, "old")
	for _, name := range []string{"open", "closed"} {
		cluster.Put(t, old.Path(name), []byte("data"))
		expect.NoError(t, os.Chtimes(old.Path(name), time.Unix(1, 0), time.Unix(1, 0)))
	}
	cluster.Open(t, old.Path("open"), os.O_RDONLY)
	s.Meta.Stop()
	s.today.run(s.Meta)
	s.Meta.Start()

	purge := []string{"find", "pfs:/", "--accessed-before", "1h", "--delete"}
	if r := s.try(s.today, purge...); r.Status != 1 || !strings.Contains(r.Stderr, "add --force") || r.Stdout != "" {
		t.Errorf("a purge by access time gave %+v", r)
	}
	expect.Equal(t, "what is purged by force", s.pfs(s.today, append(purge, "--force")...), "pfs:/closed\n")
	_, err := os.Stat(old.Path("closed"))
	expect.Error(t, "a stat through the old mount", err, syscall.ENOENT)
	if r := s.try(s.today, "rm", old.Path("open")); r.Status != 1 || !strings.Contains(r.Stderr, "upgrade pfsmount, or write the path as pfs:/") {
		t.Errorf("pfs rm through the old mount gave %+v", r)
	}
}
