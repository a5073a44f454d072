package monitoring

import (
	"os"
	"testing"

	"github.com/pfs/pfs/test/internal/cluster"
)

func TestAlertsOfParityAndTiering(t *testing.T) {
	s := newSite(t, 3)
	m, _ := s.start().mount()
	meta := s.ports[s.Meta.Process]
	for _, folder := range []string{"a", "b"} {
		check(t, os.Mkdir(m.Path(folder), 0o755))
		check(t, put(m.Path(folder, "f"), mib))
	}
	tier := func(folder string) { s.PFS("tier", "set", "--after", "1ms", "--parity", "2+1", m.Path(folder)) }
	tier("a")
	p := s.startPrometheus()
	cluster.Await(t, "the move", func() bool { return len(p.query("pfs_cluster_tier_moved_files_total == 1")) == 1 })
	meta.want("pfs_cluster_tier_moved_bytes_total", mib)

	p.wantAlerts(s.IO[2].Stop, "PfsParityDegraded")
	p.wantAlerts(func() { tier("b") }, "PfsTieringFails")
	meta.want("pfs_cluster_tier_waiting_bytes", mib)
}
