package engine

import (
	"context"

	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/wire"
)

// An Entry is a name in a listing.
type Entry = names.Entry

// A Page is a part of a listing. It is shared, and must not be changed.
type Page = names.Page

// ReadDir returns the next entries of a folder after a cookie, or from its start
// for 0. Their attributes come into the cache with them.
func (e *Engine) ReadDir(ctx context.Context, ino, after uint64) (*Page, error) {
	dir := e.enter(ino)
	defer e.leave(dir)
	if _, err := e.meta.Await(ctx); err != nil {
		return nil, err
	}
	if page := e.entries.CachedListing((*nameOwner)(dir)); page != nil && after == 0 && dir.surelyPermits(wire.RightRead) {
		return page, nil
	}
	return e.entries.ReadDir(ctx, (*nameOwner)(dir), &wire.ReadDirRequest{After: after})
}

// prefetchInline is called as a file is opened for reading.
func (n *node) prefetchInline(ctx context.Context) {
	if !n.names.Named() || !n.lease.Held().Caches() || !n.data.Inline() || n.data.Size() == 0 {
		return
	}
	if dir := n.names.NoteInlineRead(); n.data.LacksInline() {
		n.e.entries.Prefetch(ctx, dir, n.names.Cookie())
	}
}
