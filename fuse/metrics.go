package fuse

import (
	"errors"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/telemetry/metrics"
)

// Health returns why programs can't use the mount at this moment, or nil.
func (m *Mount) Health() error {
	select {
	case <-m.done:
		return errors.New("unmounted")
	default:
		return m.fs.engine.Health()
	}
}

// Collector returns the mount's metrics, for a Prometheus registry.
func (m *Mount) Collector() prometheus.Collector { return metrics.Collector(m.report) }

func (m *Mount) report(r metrics.Report) {
	meters := m.metered.byName()
	for op, one := range meters {
		r.With("op", op).Durations("pfs_mount_operation_duration_seconds", "Time that the mount took to answer the kernel.", meter.Sum(one))
	}
	all := meter.Sum(slices.Collect(maps.Values(meters))...)
	r.Counter("pfs_mount_errors_total", "Operations that failed with EIO or ENOSPC.", all.Faults)
	r.Counter("pfs_mount_read_bytes_total", "Bytes that the kernel has read from the mount.", all.Read)
	r.Counter("pfs_mount_written_bytes_total", "Bytes that the kernel has written to the mount.", all.Written)

	stats := m.fs.engine.Stats()
	for to, requests := range map[string]meter.Reading{"meta": stats.Meta, "io": stats.Data} {
		r.With("to", to).Durations("pfs_mount_request_duration_seconds", "Time that servers took to answer the mount, with the network's.", requests)
	}
	for use, bytes := range map[string]int64{"cache": stats.Cached, "write-behind": stats.Dirty, "read-ahead": stats.Ahead, "lists": m.fs.lists.Memory()} {
		r.With("use", use).Gauge("pfs_mount_memory_bytes", "Bytes of buffers and caches.", float64(bytes))
	}
	r.Gauge("pfs_mount_memory_limit_bytes", "The bound on buffers and caches.", float64(stats.Limit))
	r.Counter("pfs_mount_evictions_total", "Sessions of the mount that the metadata server has ended.", stats.Evictions)
}
