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

// Uncounted returns how many trees have yet to be counted.
func (l *Ledger) Uncounted() int { return len(l.uncounted) }

// CountTrees counts the trees that are new, or whose count a restart cut short. Only one
// goroutine may call it, without the lock.
func (l *Ledger) CountTrees(ctx context.Context, table *inodes.Table) error {
	for {
		var dir uint64
		_, err := l.db.Start(ctx, func(tx *txn.Tx) error {
			tx.OnCommit(func() { dir = l.nextToCount(tx) })
			return nil
		})
		if dir == 0 || err != nil {
			return err
		}
		err = table.EachPage(ctx, dir, func(entries []*wire.Entry) error {
			for _, entry := range entries {
				if _, err := table.Preload(entry.Ino, false); err != nil {
					return err
				}
			}
			return l.db.Run(ctx, func(tx *txn.Tx) error { return l.countEntries(table.Begin(tx), dir, entries) })
		})
		if err != nil {
			l.db.Locked(func() { l.counting.Retry(dir) })
			return err
		}
	}
}

// nextToCount returns a folder whose entries are to be counted, or 0. It ends the counts that have none left.
func (l *Ledger) nextToCount(tx *txn.Tx) uint64 {
	for ; len(l.uncounted) > 0; l.counting = nil {
		if l.counting == nil {
			l.counting = &treeCount{tree: slices.Min(slices.Collect(maps.Keys(l.uncounted)))}
			l.counting.Add(l.accounts[accountID{tree: l.counting.tree}].Folder)
		}
		if _, wanted := l.uncounted[l.counting.tree]; !wanted {
			continue
		}
		if dir := l.counting.Next(); dir != 0 {
			return dir
		}
		a := l.accounts[accountID{tree: l.counting.tree}]
		a.Counting = false
		delete(l.uncounted, a.Tree)
		l.save(tx, a)
	}
	l.counting = nil
	return 0
}

func (l *Ledger) countEntries(tx *inodes.Tx, folder uint64, entries []*wire.Entry) error {
	dir, err := tx.Read(folder)
	if errors.Is(err, syscall.ESTALE) || err == nil && dir.Nlink == 0 {
		return nil
	} else if err != nil {
		return err
	}
	tree, err := l.treeOf(tx, dir)
	if _, wanted := l.uncounted[l.counting.tree]; err != nil || !wanted {
		return err
	}
	for _, entry := range entries {
		// One that is gone takes nothing, and one that is damaged is for fsck.
		if n, err := tx.Get(entry.Ino); txn.IsRetry(err) {
			return err
		} else if err == nil {
			l.AddToTree(tx, n, tree)
		}
	}
	return nil
}
