package meta

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/snapshots"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// syncAllTimeout bounds the wait for one I/O server's disk after a snapshot has been taken.
const syncAllTimeout = 15 * time.Second

func (s *Server) loadSnapshots() {
	s.snapshotsChanged, s.poolSearches = s.cluster.Super().MapVersion, map[layout.Pool]poolSearch{}
	for _, ns := range s.namespaces {
		ns.snapshots = snapshots.Namespace{Files: ns.files, Owners: s.owners, Cluster: snapshotsCluster{s}}
		ns.scheduler = &snapshots.Scheduler{Namespace: ns.snapshots}
	}
	if s.snapshotsStamp() != 0 {
		s.owners.Prepare() // an overwrite may have to wait for it
	}
}

// snapshotsStamp returns [wire.Sessions.Snapshots]. It needs the lock.
func (s *Server) snapshotsStamp() uint64 {
	if s.snapshotTotals().Count == 0 {
		return 0
	}
	return s.snapshotsChanged
}

// snapshotTotals needs the lock.
func (s *Server) snapshotTotals() *wire.SnapshotTotals {
	totals := &wire.SnapshotTotals{}
	for _, ns := range s.namespaces {
		alive, deleted := ns.files.History.Count()
		totals.Count, totals.Deleting, totals.Overdue = totals.Count+uint64(alive), totals.Deleting+uint64(deleted), totals.Overdue+ns.scheduler.Overdue()
	}
	return totals
}

func reportSnapshots(r metrics.Report, totals *wire.SnapshotTotals) {
	r.Gauge("pfs_cluster_snapshots", "Snapshots of all folders.", float64(totals.Count))
	r.Gauge("pfs_cluster_snapshots_deleting", "Deleted snapshots whose space is still being freed.", float64(totals.Deleting))
	r.Gauge("pfs_cluster_snapshot_schedules_overdue", "Folders whose schedule could not take or delete a snapshot.", float64(totals.Overdue))
}

// snapshotsCluster implements [snapshots.Cluster].
type snapshotsCluster struct{ *Server }

func (c snapshotsCluster) Announce(tx *txn.Tx) {
	c.cluster.Fence(tx)
	c.snapshotsChanged = c.cluster.Super().MapVersion
	c.owners.Prepare()
}

func (c snapshotsCluster) Current() bool { return c.cluster.Gate.Current() }

func (c snapshotsCluster) Serving(group uint32) (mapVersion uint64, err error) {
	c.db.Locked(func() {
		if view := c.cluster.View(); !view.Served(view.Group(group), time.Now()) {
			err = fmt.Errorf("no I/O server serves group %d", group)
		}
		mapVersion = c.cluster.Super().MapVersion
	})
	return mapVersion, err
}

func (c snapshotsCluster) SyncAll(ctx context.Context) error {
	var calls errgroup.Group
	c.db.Locked(func() {
		for _, server := range c.cluster.View().Servers() {
			if !server.Up(time.Now()) {
				continue
			}
			e := c.backups.Endpoint
			e.Addr, e.Want.Server, e.TLS, e.Timeout = server.Addr, server.Id, true, syncAllTimeout
			calls.Go(func() error {
				pool := rpc.NewPool(e)
				defer pool.Close()
				if _, err := rpc.Call(ctx, pool, wire.SyncAll, &wire.Empty{}); err != nil {
					return fmt.Errorf("I/O server %d: %w", e.Want.Server, err)
				}
				return nil
			})
		}
	})
	return calls.Wait()
}
