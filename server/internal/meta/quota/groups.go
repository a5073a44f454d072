package quota

import (
	"cmp"
	"context"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// The first release does not keep the usage of groups, so that is counted anew whenever it has
// run. As for [inodes.Counts], that shows in a new era.

func (l *Ledger) groupsCounted() bool { return l.state.Get().GroupsCounted != nil }

// BeginEpoch must be part of the server's first transaction. isNew says that the ledger has
// seen every inode being made.
func (l *Ledger) BeginEpoch(tx *txn.Tx, era uint64, isNew bool) {
	if isNew {
		l.state.Edit(tx).GroupsCounted = &era
	} else if l.groupsCounted() && l.state.Get().GetGroupsCounted() != era {
		l.state.Edit(tx).GroupsCounted = nil
	}
}

// CountGroups counts the usage of all groups, unless that has been done. One scan shows the
// inodes and the accounts of the same moment, so their difference holds whatever changes
// meanwhile. Only one goroutine may call it, without the lock.
func (l *Ledger) CountGroups(ctx context.Context, era uint64) error {
	var counted bool
	if l.db.Locked(func() { counted = l.groupsCounted() }); counted {
		return nil
	}
	if err := l.db.Flush(); err != nil {
		return err
	}
	r := NewRecount()
	err := l.db.ScanRaw(tables.Inodes.Key(), tables.PrefixEnd(tables.GroupQuotas.Key()), func(key string, value []byte) bool {
		// A damaged record is left to fsck.
		if tables.Of(key) == tables.GroupQuotas {
			r.AddRecord(key, value)
		} else if n := new(wire.Inode); records.Decode(key, value, n) == nil && inodes.Sound(key, n) {
			r.charge(groupID(n.Gid), n)
		}
		return ctx.Err() == nil
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	r.groupsCounted = true
	miscounts := r.Miscounts()
	return l.db.Run(ctx, func(tx *txn.Tx) error {
		for _, m := range miscounts {
			l.Correct(tx, m)
		}
		l.state.Edit(tx).GroupsCounted = &era
		tx.CommitState()
		return nil
	})
}
