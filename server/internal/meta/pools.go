package meta

import (
	"fmt"

	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire"
)

func reportPools(report metrics.Report, status *wire.StatusReply) {
	for _, p := range status.Pools {
		r, own := report.With("pool", p.Name), status.OfPools(p.Pool())
		for _, s := range own.Servers {
			r.With("server", fmt.Sprint(s.Server.Id)).Flag("pfs_pool_server_up", "1 if the metadata server hears from that I/O server of the pool.", s.Up)
		}
		space := own.Space()
		r.Gauge("pfs_pool_size_bytes", "Size of the pool's disks that take new files.", float64(space.Total))
		r.Gauge("pfs_pool_available_bytes", "Bytes of those disks that files may still take.", float64(space.Available))
		r.Gauge("pfs_pool_groups", "Placement groups of the pool.", float64(p.Groups))
		r.Gauge("pfs_pool_outside_groups", "Groups of the pool with a copy on a server of another.", float64(p.Outside))
		r.Gauge("pfs_pool_stranded_groups", "Those of them for which the pool has no place.", float64(p.Stranded))
	}
}
