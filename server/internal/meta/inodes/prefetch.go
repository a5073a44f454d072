package inodes

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Prefetch decodes an inode before an attempt takes the lock. See [txn.Prefetch].
func (t *Table) Prefetch(tx *txn.Tx, ino uint64) {
	txn.Prefetch[wire.Inode](t.db, tx, tables.Inodes.Key(ino))
}

// PrefetchPlace is Prefetch for all that [Tx.Find] reads.
func (t *Table) PrefetchPlace(tx *txn.Tx, name *wire.Name) {
	t.Prefetch(tx, name.GetDir())
	if entry := txn.Prefetch[wire.Entry](t.db, tx, tables.NameKey(name.GetDir(), name.GetName())); entry != nil {
		t.Prefetch(tx, entry.Ino)
	}
}
