package failover

import (
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/test/internal/cluster"
)

// PostgreSQL has no log on the I/O servers, so only a backup knows where a converted file has gone.
func TestOldObjectsWaitForABackup(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	const size = 8 << 20
	pair := pgtest.Start(t)
	s := newSite(t, pair.URL(pair.NewDatabase()), 10*quick)
	s.AddIO()
	for _, server := range s.IO {
		server.GiveDisk(8 * size)
	}
	s.start()
	hasBoth := func() bool {
		return s.IO[0].DiskUsed()+s.IO[1].DiskUsed()+s.IO[2].DiskUsed() > 2*size
	}
	c, data := s.Dial(), gen.Bytes(1, size)
	check(t, c.WriteFile(t.Context(), "f", data, 0o644))
	s.PFS("migrate", "--parity", "2+1", "pfs:/f")
	time.Sleep(5 * time.Second) // after which they would have gone anyway, were the disks short of room
	// On a slow machine the first hourly backup may have come by now.
	if !hasBoth() && !strings.Contains(s.metas[0].Output()+s.metas[1].Output(), "took a backup") {
		t.Error("the old objects have gone with no backup")
	}

	s.PFS("backup", s.Path("backup"))
	cluster.Await(t, "the old objects to go", func() bool { return !hasBoth() })
	got, err := c.ReadFile(t.Context(), "f")
	check(t, err)
	check(t, expect.SameBytes(got, data))
}
