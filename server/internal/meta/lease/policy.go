package lease

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// contentionPeriod is how long after sessions have contended for a file its writers share it,
	// rather than pass an exclusive lease back and forth.
	contentionPeriod = time.Second
	// quietPeriod is how long another session's change keeps a folder from
	// being cached, since more changes are likely.
	quietPeriod = 100 * time.Millisecond
)

// Busy reports whether the file was lately taken from a writer that had it open.
func (t *Table) Busy(ino uint64, now time.Time) bool {
	return now.Sub(t.peek(ino).takenAt) < contentionPeriod
}

// Contended reports whether sessions are using the file at the same time.
func (t *Table) Contended(ino uint64, now time.Time) bool {
	n := t.peek(ino)
	return now.Sub(n.contendedAt) < contentionPeriod ||
		slices.ContainsFunc(n.holders, func(h holder) bool { return h.lease == sharedWrite })
}

// SharedWith reports whether another session is writing the file under a shared lease.
func (t *Table) SharedWith(ino, session uint64) bool {
	return slices.ContainsFunc(t.peek(ino).holders, func(h holder) bool { return h.lease == sharedWrite && h.session != session })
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
	lease := n.choose(r.Session, want, shareable && t.Contended(ino, now))
	ok = true
	for i := range n.holders {
		if h := &n.holders[i]; h.blocks(r.Session, lease) {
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

func (n *inode) choose(session uint64, want wire.Want, share bool) wire.Lease {
	own := none
	if h := n.holder(session); h != nil {
		own = h.lease
	}
	switch {
	case own == exclusive, want == wire.Want_WANT_EXCLUSIVE, want == wire.Want_WANT_WRITE && !share:
		return exclusive
	case want == wire.Want_WANT_CACHE:
		return read
	case own == sharedWrite, want == wire.Want_WANT_WRITE:
		return sharedWrite
	case slices.ContainsFunc(n.holders, func(h holder) bool { return h.lease == sharedWrite }):
		return sharedRead
	}
	return read
}

// blocks reports whether the holder must give way before session gets lease.
func (h *holder) blocks(session uint64, lease wire.Lease) bool {
	if !recalling {
		return false
	}
	if h.session == session {
		// Moving in or out of sharing, it has caches to drop or writes to report.
		return h.lease == read && lease.Shared() || h.lease == sharedWrite && lease != sharedWrite
	}
	switch h.lease {
	case exclusive:
		return true
	case sharedWrite:
		return !lease.Shared()
	case read:
		return lease.Writes()
	case sharedRead:
		return lease == exclusive
	}
	return false
}

// Free returns the lease that the request may be granted without waiting or
// recalling: at best one that caches, at worst none.
func (t *Table) Free(r *Request, ino uint64, now time.Time) wire.Lease {
	n := t.peek(ino)
	if !n.isNext(r) {
		return none
	}
	if h := n.holder(r.Session); h != nil && h.lease != hold {
		// After a restart a session may have reclaimed a lease that it was just
		// giving up, and that the last server had already passed on.
		if slices.ContainsFunc(n.holders, func(other holder) bool { return other.blocks(r.Session, h.lease) }) {
			return none
		}
		return h.lease
	}
	switch {
	case slices.ContainsFunc(n.holders, func(h holder) bool { return h.delegation != nil && !h.shares() }):
		return none // its holder may be counting on being alone
	case t.Written(ino) || now.Sub(n.changedByOtherAt(r.Session)) < quietPeriod:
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
		if h.shares() && r.Session != 0 && !effect.RecallsOwn {
			continue // Inspect has recalled it if the change is of anything that it covers
		}
		concerned := h.lease != hold || h.named && effect.Unname != nil || effect.Removes && !h.knowsRemoval
		if h.lease == sharedWrite || h.lease != hold && effect.RecallsOwn || h.session != r.Session && concerned {
			t.recall(h, &wire.Recall{Ino: ino, Keep: hold, Unname: effect.Unname, Removes: effect.Removes}, false)
			ok = false
		}
	}
	if n.changedBy != r.Session {
		n.changedBy, n.otherChangedAt = r.Session, n.changedAt
	}
	n.changedAt = now
	if !ok {
		r.changes = true
		t.enqueue(r, ino)
	}
	return ok
}

// recall asks a holder to give way, unless it has been asked already.
func (t *Table) recall(h *holder, recall *wire.Recall, forData bool) {
	if h.recall != nil {
		return
	}
	t.seq++
	recall.Seq, recall.Granted = t.seq, h.seq
	h.recall, h.forData = recall, forData
	t.send(h.session, h.recall)
}
