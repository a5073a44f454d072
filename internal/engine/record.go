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

// record does nothing unless the inode is a regular file that is open.
func (n *node) record() {
	book, l := n.e.config.Ledger, &n.lease
	if book == nil || n.files.Len() == 0 || l.Meta() == nil || !l.Meta().IsRegular() {
		return
	}
	book.Put(&n.cell, &ledger.OpenInode{
		Ino: l.Ino(), Btime: l.Meta().Btime, Lease: l.Held(), Pass: l.Credentials().Pass(), Paged: l.Paged(),
		Dirty: n.data.Dirty() || n.logged, Unsaved: n.data.Unsaved() || n.logged, Unborn: n.logged && l.Delegation().Unborn(), Incomplete: n.losses.Incomplete(),
		Unsynced: n.data.Writer.Receipts().Record(), Failures: n.files.Record(),
	})
}
