package engine

import (
	"container/list"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// nodeWeight is about the memory that a node takes, with its inode and its name.
const nodeWeight = 900

// A node is what the client knows of one inode.
type node struct {
	ino   uint64
	inode *wire.Inode // the newest that the server showed; nil at first; never changed
	doubt doubt

	lease wire.Lease
	// seq is that of the last grant. Grants up to void came too late, and newest
	// is the highest seq of any view.
	seq, void, newest uint64
	mapVersion        uint64
	sharedAt          time.Time // when the lease was granted, or last known to have another writer
	busy, spill       bool      // as in the last view
	lapses            uint64    // how often it was left without a lease that caches
	// reclaimed marks a write lease from before a restart. The server cuts such a
	// file to its size for the next client, and recalls no read lease for that.
	reclaimed bool

	users     int  // reads and writes under the lease
	solo      bool // the one user allows no other
	soloWaits int
	acquiring bool
	yield     *yield // set while the lease is being given up
	paged     bool   // the kernel may have pages of the file
	stale     int    // the kernel's caches are still to be dropped after a lost session
	changed   signal // fires when any of these may have changed

	damaged    bool // as in the last grant
	unreadable bool // a read of this version of the file has met lost bytes
	// failures counts the times that writes were found to be lost.
	failures    uint64
	lastFailure error

	allowance     *allowance // nil if no quota limits the file's bytes
	ownersLimited bool       // as in the last view

	proofs *proofs
	names  []name // the cached entries that lead here
	cookie uint64 // of the name that it was last found by
	dir    *dirCache
	xattrs *wire.Xattrs // of inode; nil if not known
	data   []byte       // of an inline file; nil if not known

	files   map[*File]struct{}
	writers int // the files that are open for writing
	unlocks int // that have failed, and are being tried again
	content *content
	edits   *edits // nil if there are none

	refs   int // calls that need the node to stay in the cache
	weight int64
	usedAt time.Time
	place  *list.Element
}

// node returns the inode's node, which stays until the mutex is let go.
func (e *Engine) node(ino uint64) *node {
	n := e.nodes[ino]
	if n == nil {
		n = &node{ino: ino, void: e.floor}
		e.nodes[ino], n.place = n, e.recent.PushFront(n)
		e.reweigh(n)
	}
	e.recent.MoveToFront(n.place)
	n.usedAt = time.Now()
	return n
}

// enter takes the mutex and returns the inode's node, which stays until leave.
func (e *Engine) enter(ino uint64) *node {
	e.mu.Lock()
	n := e.node(ino)
	n.refs++
	return n
}

func (e *Engine) leave(n *node) {
	n.refs--
	e.mu.Unlock()
}

// install takes a view into the cache. It reports whether the view's grant
// counts, which is what lets the caller cache a name of the inode.
func (e *Engine) install(view *wire.View) (n *node, granted bool) {
	n = e.node(view.Inode.Ino)
	e.noteRollback(n, view)
	n.newest = max(n.newest, view.Seq)
	if n.doubt != trusted {
		n.adopt(view.Inode)
	} else if view.Inode.Version > n.inode.GetVersion() {
		n.inode, n.xattrs, n.unreadable = view.Inode, nil, false
	}
	if view.Inode.Version == n.inode.Version {
		n.renewAllowance(view)
	}
	e.takeProofs(n, view)
	if n.inode.Nlink == 0 || view.Lease > wire.Lease_LEASE_READ {
		e.active[n] = struct{}{}
	}
	if !e.counts(n, view) {
		if view.Lease != wire.Lease_LEASE_NONE && n.yield != nil && view.Seq > e.base {
			n.seq = max(n.seq, view.Seq) // so that the release covers it
		}
		return n, false
	}
	if view.Seq > n.seq {
		if view.Lease != n.lease {
			n.sharedAt = n.usedAt
		}
		n.lease, n.seq, n.mapVersion, n.busy = view.Lease, view.Seq, view.MapVersion, view.Busy
		if n.damaged && !view.Damaged {
			n.unreadable = false
		}
		n.spill, n.damaged = view.Spill, view.Damaged
		if n.lease.Caches() {
			n.content.forgetProbes()
		}
		n.changed.fire()
	}
	if n.data == nil && view.Data != nil && n.lease.Caches() && view.Inode.Version == n.inode.Version {
		n.data = view.Data
		e.reweigh(n)
	}
	return n, true
}

// counts reports whether the view has a grant that no recall or release has overtaken.
func (e *Engine) counts(n *node, view *wire.View) bool {
	return view.GetLease() != wire.Lease_LEASE_NONE && view.Seq > max(n.void, e.base) && n.yield == nil
}

// lower weakens the lease, and drops what may not be cached without it.
func (e *Engine) lower(n *node, lease wire.Lease) {
	n.lease, n.reclaimed = lease, false
	if lease == wire.Lease_LEASE_NONE && n.proofs != nil {
		n.proofs.lapsed = true
	}
	if !lease.Caches() {
		n.lapses++
		n.xattrs, n.data = nil, nil
		n.dir.dropListing()
		n.dir.dropMissing()
		e.dropAhead(n, everything)
		n.content.forgetProbes()
		e.reweigh(n)
	}
	n.changed.fire()
}

// reweigh counts the node's memory anew.
func (e *Engine) reweigh(n *node) {
	weight := int64(nodeWeight+cap(n.data)+len(n.inode.GetTarget())) + n.dir.weight()
	for _, x := range n.xattrs.GetList() {
		weight += int64(len(x.Name) + len(x.Value))
	}
	e.cached.used += weight - n.weight
	if n.weight = weight; e.cached.used > e.cached.limit {
		e.sweepSoon()
	}
}

// forget takes a node that has no lease out of the cache.
func (e *Engine) forget(n *node) {
	e.dropNames(n)
	e.dropEntries(n)
	e.floor = max(e.floor, n.void, n.newest)
	e.cached.used -= n.weight
	e.recent.Remove(n.place)
	delete(e.nodes, n.ino)
	delete(e.active, n)
}

// idle reports whether nothing needs the node.
func (n *node) idle() bool {
	return n.refs == 0 && n.users == 0 && len(n.files) == 0 && n.yield == nil && n.stale == 0
}

// inline reports whether the file's content is in data and not in objects.
func (n *node) inline() bool { return n.inode.Inline && (n.edits == nil || !n.edits.spilled) }
