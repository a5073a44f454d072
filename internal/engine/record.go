package engine

import "github.com/pfs/pfs/internal/ledger"

// The ledger has what a successor needs, whenever this client may die. So each record is renewed
// before the mutex is let go, and so before a program or a server can hear of the change.

// standing is what the client's own record has besides the state of its log.
type standing struct {
	cell    ledger.Cell
	session uint64
	// restored is set if the metadata was restored from a backup before the latest session.
	restored bool
}

func (e *Engine) keepLedger() {
	if e.config.Ledger != nil {
		e.locks.KeepIn(e.config.Ledger)
		e.log.Watch(e.record)
		e.record()
	}
}

func (e *Engine) record() {
	if e.config.Ledger != nil && e.meta != nil {
		e.config.Ledger.Put(&e.standing.cell, &ledger.Client{
			Cluster: e.meta.Cluster(), Tag: e.config.Tag, Session: e.standing.session,
			UnsavedChanges: e.log.Unsaved(), LostChanges: e.log.Failures.Record(),
		})
	}
}

// recorded is a node's place in the ledger, and what only its record needs.
type recorded struct {
	cell ledger.Cell
	// logged is set while the inode has intents, and commitLogged if a commit has been among them.
	logged, commitLogged bool
	// abandoned is set while the write lease is one under which a predecessor left changes uncommitted.
	abandoned bool
}

// record keeps a regular file that is open. Of a closed one it keeps only that it may lack
// writes without this client, so that no successor lets it replace another.
func (n *node) record() {
	book, l, r := n.e.config.Ledger, &n.lease, &n.recorded
	r.abandoned = r.abandoned && l.Held().Writes()
	switch {
	case book == nil:
	case n.files.Len() > 0 && l.Meta() != nil && l.Meta().IsRegular():
		book.Put(&r.cell, &ledger.OpenInode{
			Ino: l.Ino(), Btime: l.Meta().Btime, Lease: l.Held(), Pass: l.Credentials().Pass(), Paged: l.Paged(),
			Dirty: n.data.Dirty() || r.logged || r.abandoned, Unsaved: n.data.Unsaved() || r.logged, Unborn: r.logged && l.Delegation().Unborn(),
			Incomplete: n.losses.Incomplete(), Unsynced: n.data.Writer.Receipts().Record(), Failures: n.files.Record(),
		})
	case r.commitLogged || n.data.Unsaved() || n.losses.Incomplete():
		book.Put(&r.cell, &ledger.OpenInode{Ino: l.Ino(), Incomplete: true})
	default:
		book.Drop(&r.cell)
	}
}
