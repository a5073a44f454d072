package engine

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	sweepInterval = 50 * time.Millisecond
	// commitInterval bounds how long a change stays in the client alone.
	commitInterval = time.Second
	// sharingInterval is how often a client that shares a file asks again, so
	// that it can go back to caching once the others have left.
	sharingInterval = time.Second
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
	var unused, deleted []*node
	for n := range e.active {
		e.dropUnusedAhead(n, now)
		resting := n.idle() && n.edits == nil && now.Sub(n.usedAt) > sweepInterval
		switch {
		case n.yield != nil:
		case resting && n.inode != nil && n.inode.Nlink == 0:
			// Only regular files are opened here. The kernel keeps the others open itself.
			if n.inode.IsRegular() || !e.kernel.Knows(n.ino) {
				deleted = append(deleted, n)
			}
		case resting && n.lease == wire.Lease_LEASE_EXCLUSIVE:
			// The next reader then needs no recall.
			unused = append(unused, n)
		case n.lease.Shared() && now.Sub(n.grantedAt) > sharingInterval:
			e.giveUp(n, wire.Lease_LEASE_HOLD)
		case n.edits.due(now):
			e.saveSoon(n)
		case n.lease <= wire.Lease_LEASE_READ && len(n.files) == 0 && (n.inode == nil || n.inode.Nlink > 0):
			e.dropAhead(n, everything)
			delete(e.active, n)
		}
	}
	for _, group := range []struct {
		nodes []*node
		keep  wire.Lease
	}{{unused, wire.Lease_LEASE_READ}, {deleted, wire.Lease_LEASE_NONE}} {
		for nodes := range slices.Chunk(group.nodes, sweepBatch) {
			for _, n := range nodes {
				e.beginYield(n)
			}
			s := e.session
			e.background(func() { e.yieldAll(s, nodes, group.keep) })
		}
	}
}

// evict drops the nodes that have been unused for longest, until the cache fits.
func (e *Engine) evict() {
	for e.cached.used > e.cached.limit && e.session != nil && e.life.Err() == nil {
		var victims []*node
		excess := e.cached.used - e.cached.limit*15/16
		for place := e.recent.Back(); place != nil && excess > 0 && len(victims) < sweepBatch; place = place.Prev() {
			if n := place.Value.(*node); n.idle() && n.edits == nil {
				e.beginYield(n)
				victims, excess = append(victims, n), excess-n.weight
			}
		}
		if len(victims) == 0 {
			return
		}
		e.yieldAll(e.session, victims, wire.Lease_LEASE_NONE)
	}
}

// yieldAll finishes the yields of nodes that have nothing to save, and forgets
// those that are left with no lease.
func (e *Engine) yieldAll(s *session, nodes []*node, keep wire.Lease) {
	var releases []*wire.Held
	var forgotten []uint64
	for _, n := range nodes {
		releases = append(releases, e.finishYield(n, &wire.Recall{Keep: keep}))
		if keep == wire.Lease_LEASE_NONE && n.idle() {
			e.forget(n)
			forgotten = append(forgotten, n.ino)
		}
	}
	kernel := e.kernel
	e.release(s, releases...)
	if len(forgotten) > 0 {
		e.unlocked(func() { kernel.Evict(forgotten) })
	}
}
