package sessions

import (
	"math"
	"path"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Call is one operation's access to the leases. Its grants and releases are undone if the
// attempt does not commit. Its recalls stand, since they are how it gets further.
type Call struct {
	tx      *txn.Tx
	table   *Table
	request lease.Request
	// undo has the attempt's changes to the leases since it last committed.
	undo []lease.Checkpoint
	lock lockCall
	// ignoresDelegations is set if the operation recalls no delegation to look at an inode.
	ignoresDelegations bool
}

// OfCommand stands for the session of a command that the server runs for a user. It holds nothing.
// Unlike the server's own work, it recalls the delegations of what it looks at.
const OfCommand = math.MaxUint64

// Call returns the operation's call, which is the same in all its attempts. session is 0 for
// the server's own work. It needs no lock.
func (t *Table) Call(tx *txn.Tx, session uint64) *Call {
	c, first := t.calls.Of(tx)
	if first {
		c.tx, c.table, c.request.Session = tx, t, session
		c.undo = make([]lease.Checkpoint, 0, 2) // for a file and its folder
		tx.Defer(func() { t.leases.Done(&c.request) })
	}
	return c
}

func (c *Call) session() *session { return c.table.sessions[c.request.Session] }

// Admit checks that the session is the caller's and has not ended, and waits for the end of
// the grace period.
func (c *Call) Admit() error {
	if _, err := c.table.find(c.tx, c.request.Session); err != nil {
		return err
	}
	return c.AwaitGrace()
}

// AwaitGrace is [Table.AwaitGrace].
func (c *Call) AwaitGrace() error { return c.table.AwaitGrace(c.tx) }

// RetryUntil returns the retry of a call that has recalled leases, and will wait no longer than that.
func (c *Call) RetryUntil(until time.Time) error { return txn.RetryWhen(c.request.Woken(), until) }

// A Change is an inode that an operation will change, with the name that it loses, if any.
type Change struct {
	Inode  *wire.Inode
	Unname *wire.Name
	// Removes is set if the inode loses its last name, and a kernel may be using it.
	Removes bool
	// RecallsOwn is set if the caller's own lease must go too.
	RecallsOwn bool
}

// Removal is the change to an inode that loses a name, and gets no other in exchange. n may be nil.
func Removal(n *wire.Inode, name *wire.Name) Change {
	return Change{Inode: n, Unname: name, Removes: n.KernelOpens() && (n.IsDir() || n.Nlink == 1)}
}

// Recall recalls, all at once, the leases that the changes would make untrue. It returns a
// retry until they are gone. It skips a change of a nil inode.
func (c *Call) Recall(changes ...Change) error {
	ok := true
	for _, each := range changes {
		effect := lease.Effect{Unname: each.Unname, Removes: each.Removes, RecallsOwn: each.RecallsOwn}
		if each.Inode != nil && !c.table.leases.Change(&c.request, each.Inode.Ino, effect, c.tx.Now) {
			ok = false
		}
	}
	if !ok {
		return c.RetryUntil(time.Time{})
	}
	return nil
}

// RecallInode is Recall for one inode that keeps its names.
func (c *Call) RecallInode(n *wire.Inode) error { return c.Recall(Change{Inode: n}) }

// Acquire returns the lease on a regular file that the session may be granted. It returns a
// retry while it recalls those in the way. Only a shareable file gets shared leases.
func (c *Call) Acquire(ino uint64, want wire.Want, shareable bool) (wire.Lease, error) {
	granted, ok := c.table.leases.Acquire(&c.request, ino, want, shareable, c.tx.Now)
	if !ok {
		return granted, c.RetryUntil(time.Time{})
	}
	return granted, nil
}

// Free returns the lease that the session may be granted without a recall.
func (c *Call) Free(ino uint64) wire.Lease { return c.table.leases.Free(&c.request, ino, c.tx.Now) }

// Grant records a lease that Acquire or Free offered, and returns its seq. named says that
// the session learns one of the inode's names with it. For no lease it returns the latest seq.
func (c *Call) Grant(ino uint64, granted wire.Lease, named bool) uint64 {
	if granted == wire.Lease_LEASE_NONE {
		return c.table.leases.Seq()
	}
	c.checkpoint(ino)
	return c.table.leases.Grant(ino, c.request.Session, granted, named)
}

// Release cuts the session's lease back to what it kept. It reports whether that ended the
// last write lease of a file whose writers have all reported what they wrote.
func (c *Call) Release(kept *wire.Held) (clean bool) {
	c.checkpoint(kept.Ino)
	clean = c.table.leases.Release(c.request.Session, kept, c.tx.Now)
	if s := c.session(); s != nil && s.uid != nil {
		left := c.Lease(kept.Ino)
		if had, ok := s.rights[kept.Ino]; ok && left == wire.Lease_LEASE_NONE {
			// The reply must not carry these rights any more.
			delete(s.rights, kept.Ino)
			c.tx.OnAbort(func() { s.rights[kept.Ino] = had })
		}
		c.tx.OnCommit(func() { s.noteRelease(kept, left) })
	}
	return clean
}

// SetClean says whether the file's inode will be right when its writers have released their leases.
func (c *Call) SetClean(ino uint64, clean bool) {
	c.checkpoint(ino)
	c.table.leases.SetClean(ino, clean)
}

func (c *Call) checkpoint(ino uint64) {
	if len(c.undo) == 0 {
		c.tx.OnAbort(c.rollback)
		c.tx.Join(undoLog{c})
	}
	c.undo = append(c.undo, c.table.leases.Checkpoint(ino, c.request.Session))
}

func (c *Call) rollback() {
	for _, checkpoint := range slices.Backward(c.undo) {
		c.table.leases.Rollback(checkpoint)
	}
	c.undo = c.undo[:0]
}

// An undoLog empties a call's log at each commit. Leases are not stored, so it never has writes.
type undoLog struct{ call *Call }

func (undoLog) Dirty() bool { return false }
func (u undoLog) Flush()    { u.call.undo = u.call.undo[:0] }

// Lease returns the session's lease on an inode.
func (c *Call) Lease(ino uint64) wire.Lease { return c.table.leases.Holders(ino).Of(c.request.Session) }

// Leases returns how many inodes the session holds.
func (c *Call) Leases() int { return c.table.leases.Count(c.request.Session) }

// Clean returns what SetClean set, unless a writer has been lost since.
func (c *Call) Clean(ino uint64) bool { return c.table.leases.Clean(ino) }

// Written reports whether any session may be writing the file.
func (c *Call) Written(ino uint64) bool { return c.table.leases.Holders(ino).Written() }

// Busy reports whether the file was lately taken from a writer that had it open.
func (c *Call) Busy(ino uint64) bool { return c.table.leases.Busy(ino, c.tx.Now) }

// Contended reports whether several sessions are using the file at the same time.
func (c *Call) Contended(ino uint64) bool { return c.table.leases.Contended(ino, c.tx.Now) }

// SharedWithOthers reports whether another session is writing the file under a shared lease.
func (c *Call) SharedWithOthers(ino uint64) bool {
	return c.table.leases.Holders(ino).SharedWith(c.request.Session)
}

// Session returns the id of the session.
func (c *Call) Session() uint64 { return c.request.Session }

// Rights returns those that a user's session has opened the file with.
func (c *Call) Rights(ino uint64) uint32 { return c.session().rights[ino] }

// AddRights records that a user's session has opened a file.
func (c *Call) AddRights(ino uint64, rights uint32) {
	all := c.session().rights
	if had, ok := all[ino]; ok {
		c.tx.OnAbort(func() { all[ino] = had })
	} else {
		c.tx.OnAbort(func() { delete(all, ino) })
	}
	all[ino] |= rights
}

// Pass returns what a user's session must show to reclaim the inode after a restart.
func (c *Call) Pass(ino uint64) *wire.Pass {
	s := c.session()
	return &wire.Pass{Rights: s.rights[ino], Signature: s.sign(ino, s.rights[ino])}
}

// MinCopiesHints returns what the server keeps for a client that knows no minimum of copies.
func (c *Call) MinCopiesHints() *MinCopiesHints { return c.session().minCopies }

// OfMount reports whether the session's client is a mount. Since the first release, a mount has
// given its absolute path as its name, and any other program the last part of its own path.
func (c *Call) OfMount() bool {
	return c.session() != nil && path.IsAbs(string(c.session().info.GetName()))
}

// OfFirstRelease reports whether the session's client is of the first release, which states no version.
func (c *Call) OfFirstRelease() bool { return c.session() != nil && c.session().version == "" }
