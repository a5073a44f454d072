package files

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// ReapOrphans deletes the inodes that have no name and that no session holds, and queues the
// deletion of their objects. It shelves those that the trash keeps. It deletes nothing unless current, which it calls under the lock,
// says that the metadata can be trusted.
func (ns *Namespace) ReapOrphans(ctx context.Context, current func() bool) (failures error) {
	db, began := ns.Inodes.Keyspace(), time.Now()
	// In the grace period it is not known which inodes are held.
	mayReap := func() bool { return current() && !ns.Sessions.InGrace() }
	for more := true; more; {
		var due []uint64
		db.Locked(func() {
			if more = mayReap(); more {
				due, more = ns.Inodes.Orphans.Take(began)
			}
			due = slices.DeleteFunc(due, ns.inUse)
		})
		var last journal.Batch
		for _, ino := range due {
			prefetch := func(tx *txn.Tx) { ns.Inodes.Prefetch(tx, ino) }
			batch, err := ns.StartPrepared(ctx, 0, prefetch, func(tx *Tx) error {
				if !mayReap() || !ns.Inodes.Orphans.Due(ino, tx.Now) || ns.inUse(ino) {
					return nil
				}
				return tx.reap(ino)
			})
			last, failures = max(last, batch), errors.Join(failures, err)
		}
		if err := errors.Join(db.Await(last), ctx.Err()); err != nil {
			return err
		}
	}
	return failures
}

func (ns *Namespace) inUse(ino uint64) bool {
	return ns.Sessions.Held(ino) || ns.MayStillGrow != nil && ns.MayStillGrow(ino) || ns.KeptByConversion != nil && ns.KeptByConversion(ino)
}

func (tx *Tx) reap(ino uint64) error {
	n, err := tx.Inodes.Get(ino)
	if err != nil {
		return err
	}
	if n.InTrash() {
		tx.Inodes.Shelve(n)
		return nil
	}
	if inodes.HasObjects(n) {
		if retained, err := tx.retain(n); retained || err != nil {
			return err
		}
		tx.ns.Pending.Delete(tx.Tx, n)
	}
	return tx.Inodes.Delete(n)
}
