package meta

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/failover"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// timed counts a store's commits and reads.
type timed struct {
	store.Store
	commits *meter.Meter
	reads   *atomic.Uint64
}

func (t timed) Get(key string) ([]byte, error) {
	t.reads.Add(1)
	return t.Store.Get(key)
}

func (t timed) GetAll(keys []string) ([][]byte, error) {
	t.reads.Add(1)
	return t.Store.GetAll(keys)
}

func (t timed) Apply(writes []store.Write, placed func()) error {
	defer t.commits.Count(meter.Now(), 0)
	return t.Store.Apply(writes, placed)
}

// Report gives the metrics of the server and of the cluster.
func (s *Server) Report(r metrics.Report) {
	status, err := s.status(context.Background(), nil)
	if failover.ReportActive(r, err == nil); err != nil {
		return
	}
	own := r.With("server", "meta")
	own.Requests(s.namespaces[0].rpc.Stats())
	if !status.InDatabase {
		own.Disk(status.Disk)
		r.Flag("pfs_meta_disk_full", "1 while no file can be made, for want of space or inodes on the metadata server's disk.", status.DiskFull)
	}
	r.Durations("pfs_meta_commit_duration_seconds", "Time that the store took to make a batch of changes durable.", meter.Sum(&s.commits))
	r.Gauge("pfs_meta_sessions", "Clients that have a session.", float64(status.Sessions))
	r.Counter("pfs_meta_store_reads_total", "Times that the store was asked for records that were not cached.", s.reads.Load())
	r.Seconds("pfs_meta_lock_seconds_total", "Time for which the lock that orders all operations was held.", s.db.TimeLocked())
	s.reportLeases(r)
	var recalls, evictions uint64
	for _, ns := range s.namespaces {
		recalls, evictions = recalls+ns.files.Sessions.Recalls.Load(), evictions+ns.files.Sessions.Evictions.Load()
	}
	r.Counter("pfs_meta_recalls_total", "Leases that clients were asked to give up.", recalls)
	r.Counter("pfs_meta_evictions_total", "Sessions that were ended for silence or disobedience.", evictions)
	reportCluster(r, status)
	reportPools(r, status)
	reportParity(r, status.Parity)
	reportTiering(r, status.Tiering)
	reportTrash(r, status.Trash)
	reportSnapshots(r, status.Snapshots)
	s.namespaces[0].quotas.Reporter.Report(r)
}

func (s *Server) reportLeases(r metrics.Report) {
	var held, budget int
	s.db.Locked(func() {
		for _, ns := range s.namespaces {
			held, budget = held+ns.files.Sessions.Leases(), budget+ns.files.Sessions.LeaseBudget
		}
	})
	r.Gauge("pfs_meta_leases", "Leases that all clients hold together.", float64(held))
	r.Gauge("pfs_meta_leases_limit", "Leases beyond which clients are told to shrink their caches.", float64(budget))
}

func reportCluster(r metrics.Report, status *wire.StatusReply) {
	for _, s := range status.Servers {
		server := r.With("server", fmt.Sprint(s.Server.Id))
		server.Flag("pfs_cluster_server_up", "1 if the metadata server hears from that I/O server.", s.Up)
		server.Gauge("pfs_cluster_quarantined_objects", "Objects in that I/O server's quarantine.", float64(s.Quarantined.GetObjects()))
		server.Gauge("pfs_cluster_quarantined_bytes", "Bytes in that I/O server's quarantine.", float64(s.Quarantined.GetBytes()))
	}
	space, groups := status.Space(), status.Health
	r.Gauge("pfs_cluster_size_bytes", "Size of the disks that take new files.", float64(space.Total))
	r.Gauge("pfs_cluster_available_bytes", "Bytes of those disks that files may still take.", float64(space.Available))
	r.Gauge("pfs_cluster_inodes", "Files, folders and links.", float64(status.Inodes))
	r.Gauge("pfs_cluster_groups", "Placement groups.", float64(groups.Groups))
	r.Gauge("pfs_cluster_degraded_groups", "Groups with fewer current copies on running servers than they should have.", float64(groups.Degraded))
	r.Gauge("pfs_cluster_unavailable_groups", "Groups with no current copy on a running server.", float64(groups.Unavailable))
	r.Gauge("pfs_cluster_healing_groups", "Groups with a copy that is being brought up to date.", float64(groups.Healing))
	var salvaging uint32
	for _, salvage := range groups.Salvages {
		salvaging += salvage.Groups
	}
	r.Gauge("pfs_cluster_salvaging_groups", "Groups that have lost their last current copy, and wait for an old one to take its place.", float64(salvaging))
	r.Gauge("pfs_cluster_auditing_groups", "Groups whose files have yet to be examined after a loss.", float64(groups.Auditing))
	r.Gauge("pfs_cluster_unwritable_groups", "Groups that can be read, but have fewer current copies than a write needs.", float64(groups.Unwritable))
	r.Gauge("pfs_cluster_damaged_files", "Files that are known to have lost data.", float64(status.GetDamagedFiles()))
	if status.InlineFiles != nil {
		r.Gauge("pfs_cluster_inline_files", "Files whose content is stored with the metadata.", float64(*status.InlineFiles))
	}
	if log := status.MetadataLog; log != nil {
		r.Gauge("pfs_cluster_metadata_log_servers", "Running I/O servers that hold a backup of the metadata and the log that continues it.", float64(len(log.Keepers)))
		r.Gauge("pfs_cluster_metadata_at_risk_seconds", "Age of the oldest change that only the metadata server's disk has, or 0.", time.Duration(log.AtRisk).Seconds())
	}
	r.Flag("pfs_cluster_maintenance", "1 while servers that are away are not replaced.", status.Maintenance)
	r.Gauge("pfs_cluster_last_backup_timestamp_seconds", "When I/O servers or pfs backup last took a backup of the metadata, or 0.",
		time.Duration(status.BackupTime).Seconds())
}

func reportParity(r metrics.Report, p *wire.ParityStatus) {
	r.Gauge("pfs_cluster_parity_sets", "Sets of groups that hold files with parity.", float64(p.GetSets()))
	r.Gauge("pfs_cluster_parity_degraded_sets", "Those of them that would survive the loss of fewer servers than they should.", float64(p.GetDegraded()))
	r.Gauge("pfs_cluster_parity_rebuilding_files", "Files that can be read, but have objects to be rebuilt from parity.", float64(p.GetRebuildingFiles()))
}
