package engine

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// walkGap is how many entries a walker may skip, as one of several does.
	walkGap = 32
	// The pages fetched for a walker grow from firstStride entries.
	firstStride = 32
	maxStride   = 512
)

// restTime is longer than a Kernel keeps a name. A lease that was not used for so
// long can be given up without a wait.
const restTime = 250 * time.Millisecond

// A walk follows the programs that go through a folder in the order of its
// listing, as tar, cp and most loops over numbered files do.
type walk struct {
	walkers  [4]walker
	oldest   int
	reads    bool // the folder's inline files are being read
	fetching bool
}

type walker struct {
	cookie uint64 // of the last entry that it had to ask for, or was fetched for it
	stride uint32
}

// follow notes an entry that the cache lacked, and returns the walker whose next
// step that was, if any.
func (w *walk) follow(cookie uint64) *walker {
	for i := range w.walkers {
		if found := &w.walkers[i]; found.cookie != 0 && found.cookie < cookie && cookie <= found.cookie+walkGap {
			found.cookie, found.stride = cookie, min(max(4*found.stride, firstStride), maxStride)
			return found
		}
	}
	w.walkers[w.oldest] = walker{cookie: cookie}
	w.oldest = (w.oldest + 1) % len(w.walkers)
	return nil
}

// fetchWalk notes that the cache lacked an entry or its content. If that is a
// step in a walk, it fetches that entry and those that follow.
func (e *Engine) fetchWalk(ctx context.Context, dir *node, cookie uint64) {
	w := &dir.dirCache().walk
	if w.fetching || cookie == 0 {
		return
	}
	walker := w.follow(cookie)
	if walker == nil {
		return
	}
	w.fetching = true
	dir.refs++
	// Whoever needs what fails to come asks for it, and gets the error then.
	page, err := e.fetchPage(ctx, dir, &wire.ReadDirRequest{After: cookie - 1, Limit: walker.stride, Data: w.reads})
	dir.refs--
	if w.fetching = false; err == nil && len(page.Entries) > 0 {
		walker.cookie = page.Entries[len(page.Entries)-1].Cookie
	}
}

// noteReading is called as a file is opened for reading.
func (e *Engine) noteReading(ctx context.Context, n *node) {
	if len(n.names) == 0 || !n.lease.Caches() || !n.inline() || n.size() == 0 {
		return
	}
	dir := n.names[0].dir
	if dir.dir.walk.reads = true; n.data == nil {
		e.fetchWalk(ctx, dir, n.cookie)
	}
}

// followRemoval is called as another client takes a name of the node away. If that
// is a step in a walk, as by rm -r, it gives up the leases of the files that follow
// in one message, which spares a recall for each.
func (e *Engine) followRemoval(n *node, gone *wire.Name) {
	dir := e.nodes[gone.Dir]
	if dir == nil || dir.dir == nil || n.cookie == 0 {
		return
	}
	if dir.dir.removals == nil {
		dir.dir.removals = &walk{}
	}
	walker := dir.dir.removals.follow(n.cookie)
	if walker == nil {
		return
	}
	var yields []*yield
	now, last := time.Now(), n.cookie+uint64(walker.stride)
	for _, next := range dir.dir.entries {
		if n.cookie < next.cookie && next.cookie <= last && !next.inode.IsDir() && next.idle() && next.edits == nil && now.Sub(next.usedAt) > restTime {
			yields, walker.cookie = append(yields, e.beginYield(next)), max(walker.cookie, next.cookie)
		}
	}
	if len(yields) > 0 {
		e.background(func() { e.yieldAll(yields, wire.Lease_LEASE_NONE) })
	} else {
		// Each try goes through all entries, so a walk that gains nothing is left alone.
		walker.cookie += walkGap
	}
}
