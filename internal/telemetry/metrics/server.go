package metrics

import (
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Requests reports what both kinds of server count.
func (r Report) Requests(stats rpc.Stats) {
	for op, m := range stats.Methods {
		r.With("op", op).Durations("pfs_server_request_duration_seconds", "Time that the server took to carry out requests.", m)
	}
	r.Counter("pfs_server_errors_total", "Requests that failed with EIO or ENOSPC.", stats.All.Faults)
	r.Gauge("pfs_server_connections", "Open connections that have proved a key.", float64(stats.Conns))
	r.Counter("pfs_server_refused_connections_total", "Connections that were cut for a wrong key or protocol.", stats.Refused)
}

// Disk reports the filesystem under a server's folder.
func (r Report) Disk(d *wire.Disk) {
	r.Gauge("pfs_server_disk_size_bytes", "Size of the filesystem under the server's folder.", float64(d.Total))
	r.Gauge("pfs_server_disk_available_bytes", "Bytes of that filesystem that the server may still take.", float64(d.Available))
	if d.Inodes > 0 {
		r.Gauge("pfs_server_disk_inodes", "Inodes of that filesystem, if it has a fixed number of them.", float64(d.Inodes))
		r.Gauge("pfs_server_disk_available_inodes", "Inodes of that filesystem that the server may still take.", float64(d.AvailableInodes))
	}
}
