package history

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// barrierPatience is how long a barrier holds up an operation. Its client may be using another
// lease, which the snapshot is waiting for.
const barrierPatience = 2 * time.Second

// A Barrier keeps new writers out of the folders whose snapshots are waiting for the old ones. It
// only lets those snapshots through: each makes sure by itself that no writer is left. It is
// guarded by the DB's lock.
type Barrier struct {
	catalog *Catalog
	// raised counts the snapshots that wait, by folder.
	raised  map[uint64]int
	lowered txn.Signal
}

// Raise closes a folder until the operation ends.
func (b *Barrier) Raise(tx *txn.Tx, folder uint64) {
	b.raised[folder]++
	tx.Defer(func() {
		if b.raised[folder]--; b.raised[folder] == 0 {
			delete(b.raised, folder)
		}
		b.lowered.Fire()
	})
}

// Pass returns a retry while an operation should not give out a write lease on an inode, or in it.
func (b *Barrier) Pass(tx *txn.Tx, n *wire.Inode) error {
	for folder := range b.raised {
		until := tx.Began.Add(barrierPatience)
		if !tx.Now.Before(until) {
			break
		}
		if below, err := b.catalog.Tree(tx, folder).MayHave(n); err != nil {
			return err
		} else if below {
			return txn.RetryWhen(b.lowered.Wait(), until)
		}
	}
	return nil
}
