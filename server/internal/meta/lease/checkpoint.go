package lease

import "time"

// A Checkpoint is one session's lease on one inode at some moment, with what Grant, Release
// and SetClean can change beside it.
type Checkpoint struct {
	ino                  uint64
	holder               holder // whose lease is none if the session held nothing
	clean                bool
	takenAt, contendedAt time.Time
}

// Checkpoint returns what [Table.Rollback] needs to undo the session's next changes to an inode.
func (t *Table) Checkpoint(ino, session uint64) Checkpoint {
	n := t.peek(ino)
	c := Checkpoint{ino: ino, holder: holder{session: session}, clean: n.clean, takenAt: n.takenAt, contendedAt: n.contendedAt}
	if h := n.holder(session); h != nil {
		c.holder = *h
	}
	return c
}

// Rollback goes back to a checkpoint, if nobody has been told of the changes since.
func (t *Table) Rollback(c Checkpoint) {
	n, was := t.inode(c.ino), c.holder
	n.clean, n.takenAt, n.contendedAt = c.clean, c.takenAt, c.contendedAt
	if was.lease == none {
		t.remove(c.ino, was.session)
	} else {
		t.Restore(c.ino, was.session, was.lease, was.named, was.seq)
		h := n.holder(was.session)
		h.knowsRemoval, h.uses, h.answered = was.knowsRemoval, was.uses, was.answered
		t.setDelegation(c.ino, h, was.delegation)
		if h.named = was.named; h.recall == nil { // one that has been sent since stands
			h.recall, h.forData = was.recall, was.forData
		}
	}
	t.changed(c.ino, n)
}

// SkipTo makes all later seqs higher than seq.
func (t *Table) SkipTo(seq uint64) { t.seq = max(t.seq, seq) }
