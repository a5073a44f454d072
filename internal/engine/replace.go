package engine

import (
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/wire"
)

var errIncomplete = wire.Errorf(syscall.EIO, "the file may have lost writes, so it may not replace another: write it anew")

// replacements has the files that a rename puts in the place of others, where changes are durable only
// at a sync. After a crash the name must lead to the whole old file or the whole new one. They are pinned.
type replacements []*node

// prepareRename saves and syncs those files. The caller must unpin them, even after an error.
func prepareRename(ctx context.Context, fromDir, toDir *node, req *wire.RenameRequest) (r replacements, err error) {
	if target, known := toDir.find(string(req.To.Name)); req.NoReplace || known && target == nil {
		return nil, nil
	}
	if err = r.add(ctx, fromDir, string(req.From.Name), toDir); err == nil && req.Exchange {
		err = r.add(ctx, toDir, string(req.To.Name), fromDir)
	}
	return r, err
}

func (r *replacements) add(ctx context.Context, dir *node, entry string, toDir *node) error {
	n, known := dir.find(entry)
	if !known && (dir.durableAtSync() || toDir.durableAtSync()) {
		reply, err := dir.askFor(ctx, entry, true)
		if err != nil || reply.Child == nil {
			return err
		}
		n = dir.e.node(reply.Child.Inode.Ino)
	}
	if n == nil || !n.durableAtSync() && !toDir.durableAtSync() {
		return nil
	}
	n.entry.Pin()
	*r = append(*r, n)
	if err := n.save(ctx); err != nil || !n.data.Writer.Unsynced() {
		return err
	}
	return n.sync(ctx, leases.Need{Want: wire.Want_WANT_READ})
}

// checkWhole must pass after the rename's last wait, since any wait can end in an eviction.
func (r replacements) checkWhole() error {
	if slices.ContainsFunc(r, func(n *node) bool { return n.incomplete }) {
		return errIncomplete
	}
	return nil
}

func (r replacements) unpin() {
	for _, n := range r {
		n.entry.Unpin()
	}
}
