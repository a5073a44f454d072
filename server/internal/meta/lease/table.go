// Package lease decides who may cache and write what. It does no I/O, and time
// is passed in.
package lease

import (
	"iter"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	none        = wire.Lease_LEASE_NONE
	hold        = wire.Lease_LEASE_HOLD
	read        = wire.Lease_LEASE_READ
	sharedRead  = wire.Lease_LEASE_SHARED_READ
	sharedWrite = wire.Lease_LEASE_SHARED_WRITE
	exclusive   = wire.Lease_LEASE_EXCLUSIVE
)

// A Table records the leases of all sessions. It is not safe for concurrent use.
//
// A request that finds a lease in its way recalls it, queues on the inode and
// is tried again when woken. Nothing is granted past an older request in the
// queue, so each one gets through after a finite number of recalls. A change
// needs no grant, and so waits only for its recalls.
//
// Grants, recalls and releases travel on different connections, and are put in
// order by seq. No lease is granted to a holder while it is being recalled.
type Table struct {
	// Watch is told of each inode on which a lease may have changed.
	Watch func(ino uint64)

	inodes   map[uint64]*inode
	sessions map[uint64]map[uint64]struct{} // the inodes that each session holds
	seq      uint64
	tickets  uint64
	send     func(session uint64, r *wire.Recall)

	delegated   map[uint64]struct{} // the inodes of which some session has a delegation
	pausedUntil time.Time           // none is offered before
}

type inode struct {
	holders []holder
	queue   []*Request // by ticket
	// clean is set while every writer since SetClean has reported all it wrote.
	clean bool
	// When an open file was last taken from its writer: for any reason, and for
	// another reader or writer.
	takenAt, contendedAt time.Time
	// The last change, and the last one by any other session.
	changedBy                 uint64
	changedAt, otherChangedAt time.Time
	// inspectedAt is when a delegation was last recalled for another session.
	inspectedAt time.Time
}

type holder struct {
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

// New returns an empty table whose seqs start above seq. It calls send for each
// recall.
func New(seq uint64, send func(session uint64, r *wire.Recall)) *Table {
	return &Table{
		Watch: func(uint64) {}, seq: seq, send: send,
		inodes: map[uint64]*inode{}, sessions: map[uint64]map[uint64]struct{}{}, delegated: map[uint64]struct{}{},
	}
}

func (t *Table) inode(ino uint64) *inode {
	n := t.inodes[ino]
	if n == nil {
		n = &inode{}
		t.inodes[ino] = n
	}
	return n
}

// peek returns the inode's state for reading, without adding it to the table.
func (t *Table) peek(ino uint64) *inode {
	if n := t.inodes[ino]; n != nil {
		return n
	}
	return &unknown
}

var unknown inode

func (n *inode) holder(session uint64) *holder {
	for i := range n.holders {
		if n.holders[i].session == session {
			return &n.holders[i]
		}
	}
	return nil
}

// Seq returns the latest seq.
func (t *Table) Seq() uint64 { return t.seq }

// Of returns the session's lease on the inode.
func (t *Table) Of(ino, session uint64) wire.Lease {
	if h := t.peek(ino).holder(session); h != nil {
		return h.lease
	}
	return none
}

// Held reports whether any session holds the inode.
func (t *Table) Held(ino uint64) bool { return len(t.peek(ino).holders) > 0 }

// Readers returns the sessions that may answer for the inode's attributes without asking.
func (t *Table) Readers(ino uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, h := range t.peek(ino).holders {
			if h.lease > hold && !yield(h.session) {
				return
			}
		}
	}
}

// Written reports whether any session may be writing the file.
func (t *Table) Written(ino uint64) bool {
	return slices.ContainsFunc(t.peek(ino).holders, func(h holder) bool { return h.lease.Writes() })
}

// SetClean sets whether the file's inode will be right when its writers are gone.
// Losing a writer unsets it, and so does a restart.
func (t *Table) SetClean(ino uint64, clean bool) {
	if n := t.inodes[ino]; n != nil {
		n.clean = clean
	}
}

// Clean returns what SetClean set.
func (t *Table) Clean(ino uint64) bool { return t.peek(ino).clean }

// Grant records a lease that Acquire or Free offered, and returns its seq.
// named says that the session learns one of the inode's names with it.
func (t *Table) Grant(ino, session uint64, lease wire.Lease, named bool) uint64 {
	t.seq++
	t.Restore(ino, session, lease, named, t.seq)
	return t.seq
}

// Restore records a lease that was granted before a restart.
func (t *Table) Restore(ino, session uint64, lease wire.Lease, named bool, seq uint64) {
	t.Watch(ino)
	n := t.inode(ino)
	h := n.holder(session)
	if h == nil {
		n.holders = append(n.holders, holder{session: session})
		h = &n.holders[len(n.holders)-1]
		if t.sessions[session] == nil {
			t.sessions[session] = map[uint64]struct{}{}
		}
		t.sessions[session][ino] = struct{}{}
	}
	h.lease, h.seq, h.named, h.knowsRemoval = lease, seq, h.named || named, false
}

// Release cuts a session's lease back to what it kept. It reports whether that
// ended the last write lease of a file that was clean.
func (t *Table) Release(session uint64, kept *wire.Held, now time.Time) (settled bool) {
	n := t.peek(kept.Ino)
	h := n.holder(session)
	if h == nil || kept.Seq < h.seq {
		return false
	}
	wrote := h.lease.Writes()
	h.lease, h.uses = h.lease.Within(kept.Lease), usesOf(kept)
	if !h.lease.Writes() {
		h.delegation = nil
	}
	if r := h.recall; r != nil && kept.Seq >= r.Seq {
		if wrote && kept.Open {
			n.takenAt = now
			if h.forData {
				n.contendedAt = now
			}
		}
		h.answered = r.Seq
		h.named, h.knowsRemoval, h.recall = h.named && r.Unname == nil, h.knowsRemoval || r.Removes, nil
	}
	settled = wrote && n.clean && !t.Written(kept.Ino)
	if h.lease == none {
		t.remove(kept.Ino, session)
	}
	t.changed(kept.Ino, n)
	return settled
}

// DropSession takes away all of a session's leases.
func (t *Table) DropSession(session uint64) {
	for ino := range t.sessions[session] {
		n := t.inodes[ino]
		n.clean = n.clean && !n.holder(session).lease.Writes()
		t.remove(ino, session)
		t.changed(ino, n)
	}
	delete(t.sessions, session)
}

func (t *Table) remove(ino, session uint64) {
	n := t.inodes[ino]
	n.holders = slices.DeleteFunc(n.holders, func(h holder) bool { return h.session == session })
	delete(t.sessions[session], ino)
}

// changed wakes the requests that may now get through, and forgets an inode
// that nobody holds or waits for.
func (t *Table) changed(ino uint64, n *inode) {
	t.Watch(ino)
	if !n.delegated() {
		delete(t.delegated, ino)
	}
	for i, r := range n.queue {
		if i == 0 || r.changes {
			r.Wake()
		}
	}
	if len(n.holders) == 0 && len(n.queue) == 0 {
		delete(t.inodes, ino)
	}
}
