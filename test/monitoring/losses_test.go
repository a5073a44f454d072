package monitoring

import (
	"os"
	"testing"

	"github.com/pfs/pfs/test/internal/cluster"
)

func TestAlertsOfInodesAndLosses(t *testing.T) {
	s := newSite(t, 3)
	s.IO[2].GiveDisk(32 * mib)
	s.IO[2].LimitInodes(256)
	m, _ := s.start().mount()
	check(t, os.Mkdir(m.Path("copied"), 0o755))
	s.PFS("layout", "set", "--copies", "3", m.Path("copied"))
	check(t, put(m.Path("copied", "f"), 2*mib))
	check(t, os.Mkdir(m.Path("single"), 0o755))
	s.PFS("layout", "set", "--servers", "2", m.Path("single"))
	check(t, put(m.Path("single", "f"), mib))
	p := s.startPrometheus()
	cluster.Await(t, "a scrape of each daemon", func() bool { return len(p.query("pfs_healthy")) == len(s.ports) })

	var free func()
	p.wantAlerts(func() { free = s.IO[2].TakeInodes() }, "PfsDiskShortOfInodes")
	s.ports[s.IO[2].Process].want(`pfs_server_disk_available_inodes{server="3"}`, 0)
	s.ports[s.IO[2].Process].awaitUnhealthy("out of inodes")
	free()
	s.ports[s.IO[2].Process].awaitHealthy()

	// Server 1 misses a write, and is then all that is left. So its copy goes to the quarantine. It
	// also gets the groups that had no other copy, whose files can't be examined until it is back.
	p.wantAlerts(func() {
		s.IO[0].Stop()
		check(t, put(m.Path("copied", "f"), 3*mib))
		s.IO[1].Stop()
		s.IO[2].Stop()
		s.PFS("remove", "--lost", "2")
		s.PFS("remove", "--lost", "3")
	}, "PfsAuditPending")
	p.wantAlerts(func() { serve(s.IO[0].Process) }, "PfsQuarantineNotEmpty", "PfsFilesDamaged")
	cluster.Await(t, "the audit to end", func() bool { return len(p.rule("PfsAuditPending").Alerts) == 0 })
}
