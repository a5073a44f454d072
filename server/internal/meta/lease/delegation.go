package lease

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A delegation marks a write lease whose holder answers changes by itself, and sends them later.
// What is stored of the inode may then be behind, so no other session may look at it.
//
// An exclusive delegation covers the whole inode. A shared one is for a folder that several
// sessions change. It covers the permissions, which nobody changes meanwhile, and the free names
// that its holder has reserved. So it lets others use any other name.
type delegation struct {
	reserved map[string]struct{}
	// reservesAll is set after a restart, which has forgotten the names.
	reservesAll bool
}

func (h *holder) shares() bool { return h.delegation != nil && h.lease == sharedWrite }

// A Look is how much of an inode an operation needs to be up to date.
type Look struct {
	// Partial is set if that is only its permissions, and one of its entries if Name is set.
	Partial bool
	Name    []byte
}

func (h *holder) hides(look Look) bool {
	if !h.shares() || !look.Partial {
		return h.delegation != nil
	}
	_, reserved := h.delegation.reserved[string(look.Name)]
	return look.Name != nil && (reserved || h.delegation.reservesAll)
}

// Inspect reports whether the request may read what is stored of the inode now. If not, it
// must wait for the delegations that this has recalled.
func (t *Table) Inspect(r *Request, ino uint64, look Look, now time.Time) bool {
	if _, delegated := t.delegated[ino]; !delegated || !recalling {
		return true
	}
	n, ok := t.peek(ino), true
	for i := range n.holders {
		if h := &n.holders[i]; h.session != r.Session && h.hides(look) {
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
	n, own := t.peek(ino), t.Of(ino, r.Session)
	if t.Paused(now) || !n.isNext(r) || own.Writes() || now.Sub(n.inspectedAt) < quietPeriod {
		return none
	}
	shared := now.Sub(n.changedByOtherAt(r.Session)) < contentionPeriod
	for _, h := range n.holders {
		if h.session != r.Session && h.lease > hold && !h.shares() {
			return none
		}
		shared = shared || h.shares()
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
	if t.Written(ino) {
		return false
	}
	for i := range n.holders {
		if h := &n.holders[i]; h.session != r.Session && (h.lease != hold || h.named || h.recall != nil) {
			t.recall(h, &wire.Recall{Ino: ino, Keep: hold, Unname: name, Speculative: true}, false)
			waiting = true
		}
	}
	return waiting
}

// OfferSole returns an exclusive lease if the inode may be delegated and no other session
// holds it, or else none.
func (t *Table) OfferSole(r *Request, ino uint64, now time.Time) wire.Lease {
	if t.Paused(now) || !t.peek(ino).isNext(r) || !t.Sole(ino, r.Session) || t.Of(ino, r.Session).Shared() {
		return none
	}
	return exclusive
}

// Sole reports whether no other session holds the inode.
func (t *Table) Sole(ino, session uint64) bool {
	return !slices.ContainsFunc(t.peek(ino).holders, func(h holder) bool { return h.session != session })
}

// Delegate makes the session's write lease a delegation.
func (t *Table) Delegate(ino, session uint64) {
	if h := t.inodes[ino].holder(session); h.delegation == nil {
		t.setDelegation(ino, h, &delegation{})
	}
}

func (t *Table) setDelegation(ino uint64, h *holder, d *delegation) {
	if h.delegation = d; d != nil {
		t.delegated[ino] = struct{}{}
	}
}

// Delegated reports whether the session has a delegation of the inode.
func (t *Table) Delegated(ino, session uint64) bool {
	h := t.peek(ino).holder(session)
	return h != nil && h.delegation != nil
}

func (n *inode) delegated() bool {
	return slices.ContainsFunc(n.holders, func(h holder) bool { return h.delegation != nil })
}

// Reserve keeps a free name for a session that shares the folder, and reports whether it could.
func (t *Table) Reserve(session uint64, name *wire.Name) bool {
	h := t.peek(name.Dir).holder(session)
	if h == nil || !h.shares() || h.recall != nil || len(h.delegation.reserved) >= wire.MaxReservedNames {
		return false
	}
	if h.delegation.reserved == nil {
		h.delegation.reserved = map[string]struct{}{}
	}
	h.delegation.reserved[string(name.Name)] = struct{}{}
	return true
}

// Unreserve ends the reservation of a name that the session has taken, if there was one.
func (t *Table) Unreserve(session uint64, name *wire.Name) {
	if h := t.peek(name.Dir).holder(session); h != nil && h.shares() {
		delete(h.delegation.reserved, string(name.Name))
	}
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
			if h := &n.holders[i]; h.delegation != nil {
				t.recall(h, &wire.Recall{Ino: ino, Keep: read}, false)
			}
		}
	}
	return len(t.delegated) > 0
}

// Paused reports whether all delegations are being recalled.
func (t *Table) Paused(now time.Time) bool { return now.Before(t.pausedUntil) }
