package quota

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A treeCount is the walk that gives a tree its content. A rename adds the folder that it
// moves, which might otherwise slip behind the walk.
type treeCount struct {
	tree uint64
	inodes.FolderQueue
}

// Count counts the trees that are new, or whose count a restart cut short. Only one
// goroutine may call it, without the lock.
func (t *Trees) Count(ctx context.Context, table *inodes.Table) error {
	for {
		var dir uint64
		_, err := t.db.Start(ctx, func(tx *txn.Tx) error {
			tx.OnCommit(func() { dir = t.nextToCount(tx) })
			return nil
		})
		if dir == 0 || err != nil {
			return err
		}
		err = table.EachPage(ctx, dir, func(entries []*wire.Entry) error {
			if err := table.Preload(entries, false); err != nil {
				return err
			}
			return t.db.Run(ctx, func(tx *txn.Tx) error { return t.countEntries(table.Begin(tx), dir, entries) })
		})
		if err != nil {
			t.db.Locked(func() { t.counting.Retry(dir) })
			return err
		}
	}
}

// nextToCount returns a folder whose entries are to be counted, or 0. It ends the counts that have none left.
func (t *Trees) nextToCount(tx *txn.Tx) uint64 {
	for ; len(t.ledger.uncounted) > 0; t.counting = nil {
		if t.counting == nil {
			t.counting = &treeCount{tree: slices.Min(slices.Collect(maps.Keys(t.ledger.uncounted)))}
			t.counting.Add(t.ledger.accounts[accountID{tree: t.counting.tree}].Folder)
		}
		if _, wanted := t.ledger.uncounted[t.counting.tree]; !wanted {
			continue
		}
		if dir := t.counting.Next(); dir != 0 {
			return dir
		}
		a := t.ledger.accounts[accountID{tree: t.counting.tree}]
		t.ledger.endCount(a)
		t.ledger.save(tx, a)
	}
	t.counting = nil
	return 0
}

func (t *Trees) countEntries(tx *inodes.Tx, folder uint64, entries []*wire.Entry) error {
	dir, err := tx.Read(folder)
	if errors.Is(err, syscall.ESTALE) || err == nil && dir.Nlink == 0 {
		return nil
	} else if err != nil {
		return err
	}
	tree, err := t.treeOf(tx, dir)
	if _, wanted := t.ledger.uncounted[t.counting.tree]; err != nil || !wanted {
		return err
	}
	for _, entry := range entries {
		// One that is gone takes nothing, and one that is damaged is for fsck.
		if n, err := tx.Get(entry.Ino); txn.IsRetry(err) {
			return err
		} else if err == nil {
			t.AddToTree(tx, n, tree)
		}
	}
	return nil
}
