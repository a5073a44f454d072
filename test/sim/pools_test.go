package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Each pool has servers enough for any layout.
const poolSize = 3

var simPools = []layout.Pool{layout.DefaultPool, "fast"}

// drawPooledLayout is drawLayout with the pools, if the seed has any.
func (w *world) drawPooledLayout(r *rand.Rand) layout.Layout {
	l := drawLayout(r)
	if w.pooled {
		l.Pool, l.Spill = pick(r, simPools...), pick(r, layout.NoSpill, layout.NoSpill, pick(r, simPools...))
	}
	return l
}

// swapPools has two servers change pools, one after the other. In between, one pool is too small for three copies.
func swapPools(w *world, r *rand.Rand) bool {
	if !w.pooled || w.swappingPools {
		return false
	}
	w.swappingPools = true
	defer func() { w.swappingPools = false }()
	first := pick(r, w.servers...)
	second := pick(r, slices.DeleteFunc(slices.Clone(w.servers), func(n *node) bool { return n.pool == first.pool })...)
	pools, cleanly := []layout.Pool{second.pool, first.pool}, r.IntN(2) == 0
	for i, n := range []*node{first, second} {
		release := w.claim(1, n)
		start := w.halt(r, n, cleanly)
		w.logf("%s goes from pool %s to %s", n.name, n.pool, pools[i])
		n.pool = pools[i]
		start()
		release()
		w.sleep(outage(r))
	}
	return true
}

func anyOutsidePool(status *wire.StatusReply) bool {
	return slices.ContainsFunc(status.GetPools(), func(p *wire.PoolStatus) bool { return p.Outside > 0 })
}

// checkPools is for a settled cluster. Every copy of a file must be on a server that was started in its pool.
func (w *world) checkPools(f *file) {
	if !w.pooled {
		return
	}
	if pool := f.inode.InPool(); !slices.Contains(f.pools, pool) {
		w.violation(f, "%s is in pool %s, but only %v were asked for", f.label, pool, f.pools)
	}
	for _, id := range f.inode.Groups {
		for _, n := range w.servers {
			if g := w.copies.groups[id]; members(g)&setOf(n.id()) != 0 && n.pool != f.inode.InPool() {
				w.violation(f, "%s is in pool %s, but has a copy on %s, which is in %s: {%v}", f.label, f.inode.InPool(), n.name, n.pool, g)
			}
		}
	}
	w.counts["files found in their pools"]++
}
