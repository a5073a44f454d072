package lease

import (
	"time"

	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

// A Checkpoint is one session's lease on one inode at some moment, with what Grant, Release
// and SetClean can change beside it.
type Checkpoint struct {
	ino, session         uint64
	holder               holders.Holder // whose lease is none if the session held nothing
	clean                bool
	takenAt, contendedAt time.Time
}

// Checkpoint returns what [Table.Rollback] needs to undo the session's next changes to an inode.
func (t *Table) Checkpoint(ino, session uint64) Checkpoint {
	n := t.peek(ino)
	c := Checkpoint{ino: ino, session: session, clean: n.clean, takenAt: n.takenAt, contendedAt: n.contendedAt}
	if h := n.holders.Find(session); h != nil {
		c.holder = *h
	}
	return c
}

// Rollback goes back to a checkpoint, if nobody has been told of the changes since.
func (t *Table) Rollback(c Checkpoint) {
	n := t.inode(c.ino)
	n.clean, n.takenAt, n.contendedAt = c.clean, c.takenAt, c.contendedAt
	if c.holder.Lease() == none {
		t.remove(c.ino, c.session)
	} else {
		h := t.holder(c.ino, c.session)
		if h.Rollback(c.holder); h.Delegated() {
			t.delegated[c.ino] = struct{}{}
		}
		t.noteWriter(c.ino, h.Lease())
	}
	t.changed(c.ino, n)
}

// SkipTo makes all later seqs higher than seq.
func (t *Table) SkipTo(seq uint64) { t.seq = max(t.seq, seq) }
