// Package lease decides who may cache and write what. It does no I/O, and time
// is passed in.
package lease

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

const (
	none        = wire.Lease_LEASE_NONE
	hold        = wire.Lease_LEASE_HOLD
	read        = wire.Lease_LEASE_READ
	sharedRead  = wire.Lease_LEASE_SHARED_READ
	sharedWrite = wire.Lease_LEASE_SHARED_WRITE
	exclusive   = wire.Lease_LEASE_EXCLUSIVE
)

// A Table records the leases of all sessions. It has no lock: the DB's guards it.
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
	written     map[uint64]struct{} // the inodes on which some session has a write lease
}

type inode struct {
	holders holders.List
	queue   []*Request // by ticket
	// clean is set while every writer since SetClean has reported all it wrote.
	clean bool
	// uncached counts the grants since the last change under which nothing could be cached, up to quietLooks.
	uncached uint8
	// When an open file was last taken from its writer: for any reason, and for
	// another reader or writer.
	takenAt, contendedAt time.Time
	// The last change, and the last one by any other session.
	changedBy                 uint64
	changedAt, otherChangedAt time.Time
	// inspectedAt is when a delegation was last recalled for another session.
	inspectedAt time.Time
}

// New returns an empty table whose seqs start above seq. It calls send for each
// recall.
func New(seq uint64, send func(session uint64, r *wire.Recall)) *Table {
	return &Table{
		Watch: func(uint64) {}, seq: seq, send: send,
		inodes: map[uint64]*inode{}, sessions: map[uint64]map[uint64]struct{}{}, delegated: map[uint64]struct{}{}, written: map[uint64]struct{}{},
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

// Seq returns the latest seq.
func (t *Table) Seq() uint64 { return t.seq }

// Holders returns who holds the inode, until the table is next changed. Leases must be changed only through the table.
func (t *Table) Holders(ino uint64) holders.List { return t.peek(ino).holders }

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
	if n := t.inodes[ino]; lease == hold && n.uncached < quietLooks {
		n.uncached++
	}
	return t.seq
}

// Restore records a lease whose seq is given.
func (t *Table) Restore(ino, session uint64, lease wire.Lease, named bool, seq uint64) {
	t.holder(ino, session).Grant(lease, named, seq)
	t.noteWriter(ino, lease)
}

// Reclaim records a lease that was granted before a restart, with its holder's uses.
func (t *Table) Reclaim(session uint64, held *wire.Held) {
	h := t.holder(held.Ino, session)
	if h.Reclaim(held); h.Delegated() {
		t.delegated[held.Ino] = struct{}{}
	}
	t.noteWriter(held.Ino, h.Lease())
}

// holder returns the session's holder, which it adds if need be, for a change of its lease.
func (t *Table) holder(ino, session uint64) *holders.Holder {
	t.Watch(ino)
	n := t.inode(ino)
	if h := n.holders.Find(session); h != nil {
		return h
	}
	if t.sessions[session] == nil {
		t.sessions[session] = map[uint64]struct{}{}
	}
	t.sessions[session][ino] = struct{}{}
	return n.holders.Add(session)
}

// Release cuts a session's lease back to what it kept. It reports whether that
// ended the last write lease of a file that was clean.
func (t *Table) Release(session uint64, kept *wire.Held, now time.Time) (settled bool) {
	n := t.peek(kept.Ino)
	h := n.holders.Find(session)
	if h == nil {
		return false
	}
	released, ok := h.Release(kept)
	if !ok {
		return false
	}
	if released.Taken {
		n.takenAt = now
	}
	if released.Contended {
		n.contendedAt = now
	}
	settled = released.Wrote && n.clean && !n.holders.Written()
	if h.Lease() == none {
		t.remove(kept.Ino, session)
	}
	t.changed(kept.Ino, n)
	return settled
}

// DropSession takes away all of a session's leases.
func (t *Table) DropSession(session uint64) {
	for ino := range t.sessions[session] {
		t.drop(ino, session)
	}
	delete(t.sessions, session)
}

// drop takes away a lease whose holder has not said what it wrote.
func (t *Table) drop(ino, session uint64) {
	n := t.inodes[ino]
	n.clean = n.clean && !n.holders.Of(session).Writes()
	t.remove(ino, session)
	t.changed(ino, n)
}

func (t *Table) remove(ino, session uint64) {
	t.inodes[ino].holders.Remove(session)
	delete(t.sessions[session], ino)
}

// changed wakes the requests that may now get through, and forgets an inode
// that nobody holds or waits for.
func (t *Table) changed(ino uint64, n *inode) {
	t.Watch(ino)
	if !n.holders.Delegated() {
		delete(t.delegated, ino)
	}
	if !n.holders.Written() {
		delete(t.written, ino)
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
