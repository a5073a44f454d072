package engine

import (
	"context"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/openfiles"
	"github.com/pfs/pfs/internal/wire"
)

// A Folder is an open folder. Its inode stays usable until Close, even if it is removed.
type Folder struct {
	n      *node
	handle openfiles.Handle
}

// OpenFolder opens a folder that has just been looked up.
func (e *Engine) OpenFolder(ctx context.Context, ino uint64) (*Folder, error) {
	n := e.enter(ino)
	defer e.leave(n)
	// A release that has already found the folder unused would leave no lease.
	if err := n.lease.AwaitRelease(ctx); err != nil {
		return nil, err
	}
	f := &Folder{n: n, handle: e.newHandle()}
	n.files.Open(&f.handle, wire.RightRead)
	if n.lease.Held() != wire.Lease_LEASE_NONE {
		return f, nil
	}
	if _, err := n.attr(ctx); err != nil {
		n.files.Close(&f.handle)
		return nil, err
	}
	return f, nil
}

// IsRemoved reports whether the server has shown this client that the inode has no name left.
func (e *Engine) IsRemoved(ino uint64) bool {
	n := e.enter(ino)
	defer e.leave(n)
	return n.lease.Meta() != nil && n.lease.Meta().Nlink == 0
}

// ID is as for a [File].
func (f *Folder) ID() uint64 { return f.handle.ID }

// Flush returns once the metadata server has all changes that the client has answered by itself.
func (f *Folder) Flush(ctx context.Context) error {
	e := f.n.e
	e.mon.Lock()
	defer e.mon.Unlock()
	return e.log.Flush(ctx, e.mon.Deadline())
}

// Sync is [File.Sync] with no file of its own.
func (f *Folder) Sync(ctx context.Context) error {
	f.n.e.mon.Lock()
	defer f.n.e.mon.Unlock()
	return f.n.e.log.Sync(ctx, intents.Cursor(f.handle.ID), f.n.e.mon.Deadline())
}

// Close must be called once.
func (f *Folder) Close() {
	f.n.e.mon.Lock()
	defer f.n.e.mon.Unlock()
	f.n.files.Close(&f.handle)
}
