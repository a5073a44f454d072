package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	sweepInterval = 50 * time.Millisecond
	// commitInterval bounds how long a change stays in the client alone.
	commitInterval = time.Second
	// sharingInterval is how soon a client that shares a file asks again, so that it
	// can go back to caching once the others have left. That stops its writes for two
	// syncs, so each commit that finds another writer puts it off.
	sharingInterval = commitInterval * 3 / 2
	// sweepBatch bounds the leases given up in one message.
	sweepBatch = 1024
)

func (e *Engine) sweepSoon() {
	select {
	case e.sweep <- struct{}{}:
	default:
	}
}

// keepSweeping does what depends on time, and holds the cache to its size.
func (e *Engine) keepSweeping() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-e.life.Done():
			return
		case <-ticker.C:
			e.mu.Lock()
			e.sweepActive(time.Now())
		case <-e.sweep:
			e.mu.Lock()
		}
		e.evict()
		e.mu.Unlock()
	}
}

func (e *Engine) sweepActive(now time.Time) {
	if e.session == nil {
		return
	}
	var unused, deleted []*yield
	for n := range e.active {
		e.dropUnusedAhead(n, now)
		e.renewProofs(n)
		resting := n.idle() && n.edits == nil && now.Sub(n.usedAt) > sweepInterval
		switch {
		case n.yield != nil:
		case resting && n.inode != nil && n.inode.Nlink == 0:
			// Only regular files are opened here. The kernel keeps the others open itself.
			if n.inode.IsRegular() || !e.kernel.Knows(n.ino) {
				deleted = append(deleted, e.beginYield(n))
			}
		case n.unnamed():
			// Another client may have removed it, and then nobody will ask for it back.
			if resting && n.hasUnsynced() {
				e.giveUp(n, wire.Lease_LEASE_NONE) // the node stays, for a later sync to check
			} else if resting {
				deleted = append(deleted, e.beginYield(n))
			}
		case resting && n.lease == wire.Lease_LEASE_EXCLUSIVE:
			// The next reader then needs no recall.
			unused = append(unused, e.beginYield(n))
		case resting && n.lease == wire.Lease_LEASE_SHARED_WRITE, n.lease.Shared() && now.Sub(n.sharedAt) > sharingInterval:
			e.giveUp(n, wire.Lease_LEASE_HOLD)
		case n.edits.due(now):
			e.saveSoon(n)
		case n.lease <= wire.Lease_LEASE_READ && len(n.files) == 0 && (n.inode == nil || n.inode.Nlink > 0):
			e.dropAhead(n, everything)
			delete(e.active, n)
		}
	}
	for yields := range slices.Chunk(unused, sweepBatch) {
		e.background(func() { e.yieldAll(yields, wire.Lease_LEASE_READ) })
	}
	for yields := range slices.Chunk(deleted, sweepBatch) {
		e.background(func() { e.yieldAll(yields, wire.Lease_LEASE_NONE) })
	}
}

// unnamed reports whether the node is a closed file that is held for no name.
func (n *node) unnamed() bool {
	return n.lease == wire.Lease_LEASE_HOLD && n.inode.IsRegular() && len(n.names) == 0 && len(n.files) == 0
}

// evict drops some of the nodes that have been unused for longest, if the cache
// does not fit in this client's memory or in its share of the server's.
func (e *Engine) evict() {
	if e.session == nil {
		return
	}
	var excess int64
	if e.cached.used > e.cached.limit {
		excess = e.cached.used - e.cached.limit*15/16
	}
	var victims []*yield
	surplus := len(e.nodes) - cmp.Or(e.session.leaseShare, len(e.nodes))
	for place := e.recent.Back(); place != nil && (excess > 0 || len(victims) < surplus) && len(victims) < sweepBatch; place = place.Prev() {
		if n := place.Value.(*node); n.idle() && n.edits == nil {
			victims, excess = append(victims, e.beginYield(n)), excess-n.weight
		}
	}
	if len(victims) > 0 {
		e.yieldAll(victims, wire.Lease_LEASE_NONE)
		e.sweepSoon()
	}
}

// yieldAll finishes yields of one session that have nothing to save, and forgets
// the nodes that are left with no lease.
func (e *Engine) yieldAll(yields []*yield, keep wire.Lease) {
	var releases []*wire.Held
	var forgotten []uint64
	for _, y := range yields {
		kept := e.finishYield(y, &wire.Recall{Keep: keep})
		releases = append(releases, kept)
		if n := y.node; kept != nil && keep == wire.Lease_LEASE_NONE && n.idle() {
			e.forget(n)
			forgotten = append(forgotten, n.ino)
		}
	}
	kernel := e.kernel
	e.release(yields[0].session, releases...)
	if len(forgotten) > 0 {
		e.unlocked(func() { kernel.Evict(forgotten) })
	}
}
