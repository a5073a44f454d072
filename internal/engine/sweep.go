package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/wire"
)

const (
	sweepInterval = 50 * time.Millisecond
	// A sweep holds the mutex while it looks at each open file. So with very many of those it
	// pauses for about ten times as long as that takes, up to a limit.
	pausePerNode, maxSweepPause = 4 * time.Microsecond, 500 * time.Millisecond
	// sharingInterval is how soon a client that shares a file asks again, so that it
	// can go back to caching once the others have left. That stops its writes for two
	// syncs, so each commit that finds another writer puts it off.
	sharingInterval = data.CommitInterval * 3 / 2
	// sweepBatch bounds the leases given up in one message.
	sweepBatch = 1024
)

// A sweeper does what depends on time: it commits old changes, reports reads, gives up leases
// that are no longer needed, and holds the cache to its size.
type sweeper struct {
	e    *Engine
	wake chan struct{}
}

func (w *sweeper) evictSoon() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// run takes the mutex itself, and returns when the engine closes.
func (w *sweeper) run() {
	mon, timer := w.e.mon, time.NewTimer(sweepInterval)
	defer timer.Stop()
	for wake := w.wake; ; {
		select {
		case <-mon.Life().Done():
			return
		case <-timer.C:
			mon.Lock()
			timer.Reset(sweepPause(w.e.nodes.ActiveLen()))
			w.sweepActive(time.Now())
		case <-wake:
			mon.Lock()
		}
		// If open files alone fill the cache, each call would have them all looked at in vain.
		if wake = w.wake; !w.evict() {
			wake = nil
		}
		mon.Unlock()
	}
}

func sweepPause(activeNodes int) time.Duration {
	return min(max(sweepInterval, time.Duration(activeNodes)*pausePerNode), maxSweepPause)
}

func (w *sweeper) sweepActive(now time.Time) {
	e := w.e
	if e.meta.Current() == nil {
		return
	}
	e.log.SendIfDue(now)
	e.reads.StartIfDue(now)
	e.sizes.startIfDue(now)
	var unused, deleted []release
	for n := range e.nodes.Active() {
		n.data.Reader.ExpireAhead(now)
		w.renewCredentials(n)
		in, lease := n.lease.Meta(), n.lease.Held()
		resting := n.idle() && !n.data.Dirty() && now.Sub(n.entry.UsedAt()) > sweepInterval
		switch {
		case n.lease.Releasing():
		case resting && n.lease.Removed():
			// The kernel tells of every use of a regular file, but keeps the others open itself.
			if in.IsRegular() || !e.leases.Kernel().Knows(n.lease.Ino()) {
				deleted = append(deleted, n.beginRelease())
			}
		case lease == wire.Lease_LEASE_HOLD && in.IsRegular() && !n.names.Named() && n.files.Len() == 0:
			// A closed file with no cached name may have been removed by another client,
			// and then nobody will ask for it back.
			if resting && n.data.Writer.Unsynced() {
				n.lease.GiveUp(wire.Lease_LEASE_NONE) // the node stays, for a later sync to check
			} else if resting {
				deleted = append(deleted, n.beginRelease())
			}
		case n.lease.Delegation().Worthwhile(now) && !n.data.Dirty():
		case lease == wire.Lease_LEASE_EXCLUSIVE && in.IsDir() && !resting:
			n.lease.GiveUp(wire.Lease_LEASE_READ)
		case resting && lease == wire.Lease_LEASE_EXCLUSIVE:
			// The next reader then needs no recall.
			unused = append(unused, n.beginRelease())
		case resting && lease == wire.Lease_LEASE_SHARED_WRITE, lease.Shared() && now.Sub(n.lease.SharedAt()) > sharingInterval:
			n.lease.GiveUp(wire.Lease_LEASE_HOLD)
		case n.data.Writer.Due(now):
			w.saveSoon(n)
		case lease <= wire.Lease_LEASE_READ && n.files.Len() == 0 && !n.lease.Removed():
			n.data.Reader.DropAhead()
			e.nodes.Deactivate(n)
		}
	}
	for batch := range slices.Chunk(unused, sweepBatch) {
		e.mon.Background(func() { w.releaseAll(batch, wire.Lease_LEASE_READ) })
	}
	for batch := range slices.Chunk(deleted, sweepBatch) {
		e.mon.Background(func() { w.releaseAll(batch, wire.Lease_LEASE_NONE) })
	}
}

func (w *sweeper) renewCredentials(n *node) {
	if w.e.leases.BeginRenewal(&n.lease) {
		n.entry.Pin()
		w.e.mon.Background(func() {
			w.e.leases.Renew(&n.lease)
			n.entry.Unpin()
		})
	}
}

// saveSoon saves in the background. If that fails the changes stay, for the next
// fsync or close to try again and report.
func (w *sweeper) saveSoon(n *node) {
	n.data.Writer.Schedule()
	n.entry.Pin()
	w.e.mon.Background(func() {
		_ = n.save(w.e.mon.Life())
		n.entry.Unpin()
	})
}

// evict drops some of the nodes that have been unused for longest, if the cache
// does not fit in this client's memory or in its share of the server's. It reports false
// if it has found too few that nothing needs.
func (w *sweeper) evict() (enough bool) {
	e, s := w.e, w.e.meta.Current()
	if s == nil {
		return true
	}
	var victims []release
	excess, surplus := e.nodes.Excess(), e.nodes.Len()-cmp.Or(s.LeaseShare(), e.nodes.Len())
	for n := range e.nodes.Oldest() {
		if enough = excess <= 0 && len(victims) >= surplus || len(victims) == sweepBatch; enough {
			break
		}
		if n.idle() && !n.data.Dirty() {
			victims, excess = append(victims, n.beginRelease()), excess-n.entry.Weight()
		}
	}
	if len(victims) > 0 {
		w.releaseAll(victims, wire.Lease_LEASE_NONE)
		w.evictSoon()
	}
	return enough
}

// A release is one of several leases that are given up in one message.
type release struct {
	node  *node
	lease *leases.Release
}

func (n *node) beginRelease() release { return release{n, n.lease.BeginRelease()} }

// releaseAll finishes releases of one session that have nothing to save, and forgets
// the nodes that are left with no lease.
func (w *sweeper) releaseAll(batch []release, keep wire.Lease) {
	e := w.e
	var held []*wire.Held
	var forgotten []uint64
	for _, r := range batch {
		kept := r.lease.Finish(&wire.Recall{Keep: keep})
		held = append(held, kept)
		if kept != nil && keep == wire.Lease_LEASE_NONE && r.node.idle() {
			r.node.forget()
			forgotten = append(forgotten, r.node.lease.Ino())
		}
	}
	kernel := e.leases.Kernel()
	e.leases.Report(batch[0].lease.Session(), held...)
	if len(forgotten) > 0 {
		e.mon.Unlocked(func() { kernel.Evict(forgotten) })
	}
}
