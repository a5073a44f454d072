package lease

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

// Inspect reports whether the request may read what is stored of the inode now. If not, it
// must wait for the delegations that this has recalled.
func (t *Table) Inspect(r *Request, ino uint64, look holders.Look, now time.Time) bool {
	if _, delegated := t.delegated[ino]; !delegated || !recalling {
		return true
	}
	n, ok := t.peek(ino), true
	for i := range n.holders {
		if h := &n.holders[i]; h.Session() != r.Session && h.Hides(look) {
			t.recall(h, &wire.Recall{Ino: ino, Keep: read}, false)
			n.inspectedAt, ok = now, false
		}
	}
	if !ok {
		r.changes = true
		t.enqueue(r, ino)
	}
	return ok
}

// OfferFolder returns the lease under which a folder may be delegated to a session that has
// just changed it, or none. A folder that others keep looking at is not worth the recalls.
func (t *Table) OfferFolder(r *Request, ino uint64, now time.Time) wire.Lease {
	n := t.peek(ino)
	own := n.holders.Of(r.Session)
	if t.Paused(now) || !n.isNext(r) || own.Writes() || now.Sub(n.inspectedAt) < quietPeriod {
		return none
	}
	shared := now.Sub(n.changedByOtherAt(r.Session)) < contentionPeriod
	for _, h := range n.holders {
		if h.Session() != r.Session && h.Lease() > hold && !h.Shares() {
			return none
		}
		shared = shared || h.Shares()
	}
	switch {
	case !shared:
		return exclusive
	case own <= hold: // a reader has names cached that others may take
		return sharedWrite
	}
	return none
}

// Clear asks the other sessions to let go of a file that the request's session is likely to
// remove by that name, and reports whether any has yet to answer. It disturbs no writer.
func (t *Table) Clear(r *Request, ino uint64, name *wire.Name) (waiting bool) {
	n := t.peek(ino)
	if n.holders.Written() {
		return false
	}
	for i := range n.holders {
		if h := &n.holders[i]; h.Session() != r.Session && (h.MustHear(true, false) || h.Recalled()) {
			t.recall(h, &wire.Recall{Ino: ino, Keep: hold, Unname: name, Speculative: true}, false)
			waiting = true
		}
	}
	return waiting
}

// OfferSole returns an exclusive lease if the inode may be delegated and no other session
// holds it, or else none.
func (t *Table) OfferSole(r *Request, ino uint64, now time.Time) wire.Lease {
	if n := t.peek(ino); t.Paused(now) || !n.isNext(r) || !n.holders.Sole(r.Session) || n.holders.Of(r.Session).Shared() {
		return none
	}
	return exclusive
}

// Delegate makes the session's write lease a delegation.
func (t *Table) Delegate(ino, session uint64) {
	t.inodes[ino].holders.Find(session).Delegate()
	t.delegated[ino] = struct{}{}
}

// RecallDelegations recalls all, and reports whether any is left. None is offered for a moment
// afterwards, so a caller that asks again soon gets through.
func (t *Table) RecallDelegations(now time.Time) (left bool) {
	// A dead client keeps its delegations for seconds, and there may be very many to go through.
	if t.pausedUntil.Sub(now) > quietPeriod*3/4 {
		return len(t.delegated) > 0
	}
	t.pausedUntil = now.Add(quietPeriod)
	for ino := range t.delegated {
		n := t.inodes[ino]
		for i := range n.holders {
			if h := &n.holders[i]; h.Delegated() {
				t.recall(h, &wire.Recall{Ino: ino, Keep: read}, false)
			}
		}
	}
	return len(t.delegated) > 0
}

// Paused reports whether all delegations are being recalled.
func (t *Table) Paused(now time.Time) bool { return now.Before(t.pausedUntil) }
