package find

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// A candidate is an entry with its stored inode. That is nil if the walk has no use for inodes.
type candidate struct {
	*wire.Entry
	inode *wire.Inode
}

// read leaves out the entries whose inodes are gone or damaged.
func (w *walk) read(f *folder, entries []*wire.Entry) (candidates []candidate, _ error) {
	if !w.filter.needsInode() && !w.details {
		for _, e := range entries {
			candidates = append(candidates, candidate{Entry: e})
		}
		return candidates, nil
	}
	err := w.Files.Inodes.EachStored(entries, func(e *wire.Entry, n *wire.Inode, damage error) {
		if damage != nil {
			w.report.fail(f, e.Name, damage)
		} else {
			candidates = append(candidates, candidate{e, n})
		}
	})
	return candidates, err
}

// choose returns the entries that are selected, and what to report of them.
func (w *walk) choose(ctx context.Context, f *folder, candidates []candidate) (selected []*wire.Entry, found []*wire.Found) {
	for _, c := range candidates {
		if c.inode == nil {
			selected, found = append(selected, c.Entry), append(found, &wire.Found{Name: c.Name})
			continue
		}
		switch d, err := w.trueDetails(ctx, c.inode); {
		case errors.Is(err, syscall.ESTALE), ctx.Err() != nil:
		case err != nil:
			w.report.fail(f, c.Name, err)
		case w.filter.selectsInode(d):
			selected, found = append(selected, c.Entry), append(found, w.describe(c.Entry, d))
		}
	}
	return selected, found
}

// mayLag reports whether a file's objects may be longer and newer than its inode says, even with no
// writer left. That is so once a writer that shared it was lost, and after a restore.
func mayLag(n *wire.Inode) bool { return n.Writing == wire.Writing_WRITING_SHARED }

// trueDetails has the size and times that stat would give, unless the file is being written.
func (w *walk) trueDetails(ctx context.Context, stored *wire.Inode) (*wire.Details, error) {
	d := DetailsOf(stored)
	if !mayLag(stored) {
		return d, nil
	}
	_, err := w.Files.Start(ctx, 0, func(tx *files.Tx) error {
		// In the grace period every writer seems to be lost.
		if err := tx.Call.AwaitGrace(); err != nil {
			return err
		}
		n, err := tx.Inodes.Get(stored.Ino)
		if err != nil {
			return err
		}
		if mayLag(n) {
			err = tx.Settle(n)
		}
		d = DetailsOf(n)
		return err
	})
	return d, err
}

func (w *walk) describe(e *wire.Entry, d *wire.Details) *wire.Found {
	if !w.details {
		d = nil
	}
	return &wire.Found{Name: e.Name, Details: d}
}
