package lease

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

const (
	// contentionPeriod is how long after sessions have contended for a file its writers share it,
	// rather than pass an exclusive lease back and forth.
	contentionPeriod = time.Second
	// quietPeriod is how long another session's change keeps a folder from
	// being cached, since more changes are likely.
	quietPeriod = 100 * time.Millisecond
	// quietLooks is how many looks at the folder end that period early. They have cost far more than a recall.
	quietLooks = 32
)

// Busy reports whether the file was lately taken from a writer that had it open.
func (t *Table) Busy(ino uint64, now time.Time) bool {
	return now.Sub(t.peek(ino).takenAt) < contentionPeriod
}

// Contended reports whether sessions are using the file at the same time.
func (t *Table) Contended(ino uint64, now time.Time) bool {
	n := t.peek(ino)
	return now.Sub(n.contendedAt) < contentionPeriod || n.holders.Shared()
}

// Acquire returns the lease on a regular file that the request may be granted.
// If ok is false the request must wait. Only a file that is shareable gets
// shared leases.
func (t *Table) Acquire(r *Request, ino uint64, want wire.Want, shareable bool, now time.Time) (_ wire.Lease, ok bool) {
	n := t.peek(ino)
	if !n.isNext(r) {
		t.enqueue(r, ino)
		return none, false
	}
	lease := n.holders.Choose(r.Session, want, shareable && t.Contended(ino, now))
	ok = true
	for i := range n.holders {
		if h := &n.holders[i]; recalling && h.Blocks(r.Session, lease) {
			keep := hold
			if lease == read {
				keep = read
			}
			t.recall(h, &wire.Recall{Ino: ino, Keep: keep}, want != wire.Want_WANT_ATTRS)
			ok = false
		}
	}
	if !ok {
		t.enqueue(r, ino)
	}
	return lease, ok
}

// Free returns the lease that the request may be granted without waiting or
// recalling: at best one that caches, at worst none.
func (t *Table) Free(r *Request, ino uint64, now time.Time) wire.Lease {
	n := t.peek(ino)
	if !n.isNext(r) {
		return none
	}
	if h := n.holders.Find(r.Session); h != nil && h.Lease() != hold {
		// After a restart a session may have reclaimed a lease that it was just
		// giving up, and that the last server had already passed on.
		if recalling && n.holders.Blocks(r.Session, h.Lease()) {
			return none
		}
		return h.Lease()
	}
	switch {
	case n.holders.DelegatedWhole():
		return none // its holder may be counting on being alone
	case n.holders.Written() || now.Sub(n.changedByOtherAt(r.Session)) < quietPeriod && n.uncached < quietLooks:
		return hold
	}
	return read
}

func (n *inode) changedByOtherAt(session uint64) time.Time {
	if n.changedBy == session {
		return n.otherChangedAt
	}
	return n.changedAt
}

// An Effect is what a change does besides making an inode's cached attributes untrue.
type Effect struct {
	// Unname is the inode's name that the change takes away, if any.
	Unname *wire.Name
	// Removes is set if that is the last name, and all holders must hear of it, even those
	// that have cached no name. They would hold the inode for ever otherwise.
	Removes bool
	// RecallsOwn is set if even the requesting session must give up its lease.
	RecallsOwn bool
}

// Change reports whether the request may change the inode now. If not, it must
// wait. The session keeps its own lease, and learns the result from the reply.
func (t *Table) Change(r *Request, ino uint64, effect Effect, now time.Time) bool {
	n := t.inodes[ino]
	if n == nil || !recalling {
		return true
	}
	ok := true
	for i := range n.holders {
		h := &n.holders[i]
		if h.Shares() && r.Session != 0 && !effect.RecallsOwn {
			continue // Inspect has recalled it if the change is of anything that it covers
		}
		concerned := h.MustHear(effect.Unname != nil, effect.Removes)
		if h.Lease() == sharedWrite || h.Lease() != hold && effect.RecallsOwn || h.Session() != r.Session && concerned {
			t.recall(h, &wire.Recall{Ino: ino, Keep: hold, Unname: effect.Unname, Removes: effect.Removes}, false)
			ok = false
		}
	}
	if n.changedBy != r.Session {
		n.changedBy, n.otherChangedAt = r.Session, n.changedAt
	}
	n.changedAt, n.uncached = now, 0
	if !ok {
		r.changes = true
		t.enqueue(r, ino)
	}
	return ok
}

// recall asks a holder to give way, unless it has been asked already.
func (t *Table) recall(h *holders.Holder, recall *wire.Recall, forData bool) {
	if h.Recalled() {
		return
	}
	t.seq++
	recall.Seq = t.seq
	h.Recall(recall, forData)
	t.send(h.Session(), recall)
}
