package meta

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/server/internal/meta/snapshots"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// tick is how often background work looks for something to do.
const tick = 200 * time.Millisecond

// A supervisor is what the server knows of its own running. It is guarded by the DB's lock.
type supervisor struct {
	lastRun  time.Time
	activity meter.Samples
}

func (s *Server) startBackground(ctx context.Context) {
	var era uint64
	s.db.Locked(func() { era = s.cluster.Super().SequencedSince })
	s.every(ctx, s.supervise)
	s.every(ctx, s.damage.Review)
	s.every(ctx, s.searchPools)
	s.every(ctx, s.rebuilder.Run)
	s.workers.Go(func() { s.damage.KeepAuditing(ctx) })
	s.workers.Go(func() { s.owners.Build(ctx) })
	for _, ns := range s.namespaces {
		s.every(ctx, func(ctx context.Context) error { return ns.files.ReapOrphans(ctx, s.cluster.Gate.Current) })
		s.every(ctx, func(ctx context.Context) error { return ns.quotas.Trees.Count(ctx, ns.files.Inodes) })
		s.every(ctx, func(ctx context.Context) error { return ns.quotas.Ledger.CountGroups(ctx, era) })
		s.every(ctx, ns.files.Inodes.LearnNames)
		s.every(ctx, ns.keeper.Expire)
		s.every(ctx, ns.keeper.Trim)
		s.every(ctx, ns.yielder.Watch)
		s.every(ctx, (&snapshots.Collector{Namespace: ns.snapshots}).Run)
		s.every(ctx, func(ctx context.Context) error { return ns.scheduler.Run(ctx, time.Now()) })
		s.workers.Go(func() { s.newMover(ns).Run(ctx) })
		s.every(ctx, ns.meter.Tidy)
		s.every(ctx, ns.meter.Measure)
		s.every(ctx, func(ctx context.Context) error { return ns.files.Inodes.Counts.CountInline(ctx, era) })
	}
}

// every runs work once a tick until the server stops.
func (s *Server) every(ctx context.Context, work func(context.Context) error) {
	s.workers.Go(func() {
		var failures logonce.Set[string]
		for txn.Sleep(ctx, nil, tick) == nil {
			if err := work(ctx); err != nil && ctx.Err() == nil && failures.Begin(logonce.Kind(err.Error())) {
				s.config.Log.Error("background work failed", zap.Error(err))
			}
		}
	})
}

// supervise ends silent sessions, steers the groups, and samples the server's own counters.
func (s *Server) supervise(ctx context.Context) error {
	own := s.namespaces[0].rpc.Stats().All.Tally()
	return s.db.Run(ctx, func(tx *txn.Tx) error {
		s.supervisor.lastRun = tx.Now
		s.supervisor.activity.Add(own, tx.Now)
		for _, ns := range s.namespaces {
			ns.files.Sessions.Supervise(tx)
		}
		s.cluster.Supervise(tx)
		return nil
	})
}

// excuseStall stops the clocks of others for a time when this server stood still, and so could
// hear nobody. Whichever operation comes first after the stall must notice it.
func (s *Server) excuseStall(now time.Time) {
	gap := now.Sub(s.supervisor.lastRun)
	if gap <= s.cluster.View().HeartbeatHold()+tick {
		return
	}
	later := func(since time.Time) time.Time {
		if since.IsZero() {
			return since
		}
		return since.Add(min(gap, now.Sub(since)))
	}
	for _, ns := range s.namespaces {
		ns.files.Sessions.Excuse(gap, later)
	}
	s.cluster.Excuse(later)
	s.supervisor.lastRun = now
}
