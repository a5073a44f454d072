package sweep

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxBatch bounds the leases given up in one message.
	maxBatch = 1024
	// RestTime is longer than a kernel keeps a name. A lease that was not used for so
	// long can be given up without a wait.
	RestTime = 250 * time.Millisecond
)

// evict drops some of the inodes that have been unused for longest, if the cache
// does not fit in this client's memory or in its share of the server's. It reports false
// if it has found too few that nothing needs.
func (w *Sweeper[T]) evict() (enough bool) {
	cache, s := w.config.Cache, w.config.Session()
	if s == nil {
		return true
	}
	var victims []release
	excess, surplus := cache.Excess(), cache.Len()-cmp.Or(s.LeaseShare(), cache.Len())
	for item := range cache.Oldest() {
		if enough = excess <= 0 && len(victims) >= surplus || len(victims) == maxBatch; enough {
			break
		}
		if n := w.config.Inode(item); idle(n) && !n.Dirty() {
			victims, excess = append(victims, beginRelease(n)), excess-n.Entry().Weight()
		}
	}
	if len(victims) > 0 {
		w.releaseAll(victims, wire.Lease_LEASE_NONE)
		w.EvictSoon()
	}
	return enough
}

// ReleaseAhead gives up, in one message, the leases that another client is about to recall.
// choose passes each of those inodes to offer, which takes it only if it has been resting.
func (w *Sweeper[T]) ReleaseAhead(choose func(offer func(T) (taken bool))) {
	var batch []release
	now := time.Now()
	choose(func(item T) bool {
		n := w.config.Inode(item)
		unused := !n.Lease().Meta().KernelOpens() && idle(n) && !n.Dirty() && now.Sub(n.Entry().UsedAt()) > RestTime
		if unused {
			batch = append(batch, beginRelease(n))
		}
		return unused
	})
	if len(batch) > 0 {
		w.mon.Background(func() { w.releaseAll(batch, wire.Lease_LEASE_NONE) })
	}
}

// A release is one of several leases that are given up in one message.
type release struct {
	inode Inode
	lease *leases.Release
}

func beginRelease(n Inode) release { return release{n, n.Lease().BeginRelease()} }

func (w *Sweeper[T]) releaseInBatches(all []release, keep wire.Lease) {
	for batch := range slices.Chunk(all, maxBatch) {
		w.mon.Background(func() { w.releaseAll(batch, keep) })
	}
}

// releaseAll finishes releases of one session that have nothing to save, and forgets
// the inodes that are left with no lease.
func (w *Sweeper[T]) releaseAll(batch []release, keep wire.Lease) {
	var held []*wire.Held
	var forgotten []uint64
	for _, r := range batch {
		kept := r.lease.Finish(&wire.Recall{Keep: keep})
		held = append(held, kept)
		if kept != nil && keep == wire.Lease_LEASE_NONE && idle(r.inode) {
			r.inode.Forget()
			forgotten = append(forgotten, r.inode.Lease().Ino())
		}
	}
	kernel := w.config.Leases.Kernel()
	w.config.Leases.Report(batch[0].lease.Session(), held...)
	if len(forgotten) > 0 {
		w.mon.Unlocked(func() { kernel.Evict(forgotten) })
	}
}
