package commits

import (
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// ErrIncomplete is the error of a rename that would put a file with lost writes in another's place.
var ErrIncomplete = wire.Errorf(syscall.EIO, "the file may have lost writes, so it may not replace another: write it anew")

// Replacements has the files that a rename puts in the place of others, where changes are durable only
// at a sync. After a crash the name must lead to the whole old file or the whole new one. They are pinned.
type Replacements[T Inode[T]] []T

// PrepareRename saves and syncs those files, and lets go of the mutex meanwhile. The caller must
// Unpin them, even after an error.
func PrepareRename[T Inode[T]](ctx context.Context, fromDir, toDir T, req *wire.RenameRequest) (r Replacements[T], err error) {
	var none T
	if target, known := toDir.Child(string(req.To.Name)); req.NoReplace || known && target == none {
		return nil, nil
	}
	if err = r.add(ctx, fromDir, string(req.From.Name), toDir); err == nil && req.Exchange {
		err = r.add(ctx, toDir, string(req.To.Name), fromDir)
	}
	return r, err
}

func (r *Replacements[T]) add(ctx context.Context, dir T, entry string, toDir T) (err error) {
	var none T
	n, known := dir.Child(entry)
	if !known && (dir.DurableAtFsync() || toDir.DurableAtFsync()) {
		if n, err = dir.FetchChild(ctx, entry); err != nil {
			return err
		}
	}
	if n == none || !n.DurableAtFsync() && !toDir.DurableAtFsync() {
		return nil
	}
	n.Entry().Pin()
	*r = append(*r, n)
	if err := n.Save(ctx); err != nil || !n.Unsynced() {
		return err
	}
	return n.Sync(ctx)
}

// CheckWhole must pass after the rename's last wait, since any wait can end in an eviction.
func (r Replacements[T]) CheckWhole() error {
	if slices.ContainsFunc(r, func(n T) bool { return n.Losses().incomplete }) {
		return ErrIncomplete
	}
	return nil
}

// Unpin lets the files leave the cache.
func (r Replacements[T]) Unpin() {
	for _, n := range r {
		n.Entry().Unpin()
	}
}
