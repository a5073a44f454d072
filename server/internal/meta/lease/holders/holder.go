// Package holders records what each session holds of one inode, and says which of those leases are in
// the way of another. Package lease keeps a [List] for each inode, and decides who waits and who is recalled.
package holders

import "github.com/pfs/pfs/internal/wire"

const (
	none        = wire.Lease_LEASE_NONE
	hold        = wire.Lease_LEASE_HOLD
	read        = wire.Lease_LEASE_READ
	sharedRead  = wire.Lease_LEASE_SHARED_READ
	sharedWrite = wire.Lease_LEASE_SHARED_WRITE
	exclusive   = wire.Lease_LEASE_EXCLUSIVE
)

// A Holder is one session's lease on an inode. At most one recall of it is unanswered at a time, a
// release that is older than the last grant changes nothing, and a delegation ends with the write lease.
type Holder struct {
	session uint64
	lease   wire.Lease
	seq     uint64 // of the last grant
	named   bool   // it may have cached a name of the inode
	recall  *wire.Recall
	forData bool // the recall is for a reader or writer, not just for attributes
	// knowsRemoval is set if it has answered a recall for the inode's removal since its last grant.
	knowsRemoval bool
	// uses are those that it last stated, and answered is the seq of the last recall that it answered.
	uses     Use
	answered uint64
	// delegation is nil unless the lease is one.
	delegation *delegation
}

// Session returns whose lease it is.
func (h *Holder) Session() uint64 { return h.session }

// Lease returns what it holds.
func (h *Holder) Lease() wire.Lease { return h.lease }

// Grant records a lease. named says that the session learns one of the inode's names with it.
func (h *Holder) Grant(lease wire.Lease, named bool, seq uint64) {
	h.lease, h.seq, h.named, h.knowsRemoval = lease, seq, h.named || named, false
}

// Reclaim records a lease that was granted before a restart, with its uses and its delegation.
func (h *Holder) Reclaim(held *wire.Held) {
	h.Grant(held.Lease, true, held.Seq)
	if h.uses = usesOf(held); held.Delegated && held.Lease.Writes() {
		h.delegation = &delegation{reservesAll: true}
	}
}

// PassTo makes the lease another session's, which has heard of no recall and has no delegation.
func (h *Holder) PassTo(session uint64) { h.session, h.recall, h.delegation = session, nil, nil }

// Inherit cuts the lease back to a successor's claim, and forgets any recall.
func (h *Holder) Inherit(claim *wire.Held) {
	h.lease, h.uses, h.recall = h.lease.Within(claim.Lease), usesOf(claim), nil
}

// Recalled reports whether it has yet to answer a recall.
func (h *Holder) Recalled() bool { return h.recall != nil }

// Recall records a recall for a holder that is not [Holder.Recalled], and notes the last grant in it.
// forData says that it is for a reader or writer, and not just for attributes.
func (h *Holder) Recall(r *wire.Recall, forData bool) {
	r.Granted = h.seq
	h.recall, h.forData = r, forData
}

// A Release says what a holder has given up.
type Release struct {
	// Wrote is set if it had a write lease, and Taken if it has also answered a recall with the file open.
	Wrote, Taken bool
	// Contended is set if that recall was for another reader or writer.
	Contended bool
}

// Release cuts the lease back to what was kept. ok is false if a later grant has overtaken the release.
func (h *Holder) Release(kept *wire.Held) (released Release, ok bool) {
	if kept.Seq < h.seq {
		return released, false
	}
	released.Wrote = h.lease.Writes()
	h.lease, h.uses = h.lease.Within(kept.Lease), usesOf(kept)
	if !h.lease.Writes() {
		h.delegation = nil
	}
	if r := h.recall; r != nil && kept.Seq >= r.Seq {
		released.Taken = released.Wrote && kept.Open
		released.Contended = released.Taken && h.forData
		h.answered = r.Seq
		h.named, h.knowsRemoval, h.recall = h.named && r.Unname == nil, h.knowsRemoval || r.Removes, nil
	}
	return released, true
}

// Rollback goes back to an earlier copy of the holder. A recall that has been sent since stands.
func (h *Holder) Rollback(was Holder) {
	if h.recall != nil {
		was.recall, was.forData = h.recall, h.forData
	}
	*h = was
}

// Blocks reports whether the holder must give way before session gets lease.
func (h *Holder) Blocks(session uint64, lease wire.Lease) bool {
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

// MustHear reports whether the holder must hear of another session's change, which may take away
// one of the inode's names, or remove the inode.
func (h *Holder) MustHear(unnames, removes bool) bool {
	return h.lease != hold || h.named && unnames || removes && !h.knowsRemoval
}
