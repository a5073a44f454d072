package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/openfiles"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/engine/stall"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// A File is an open regular file. It is safe for concurrent use. The engine's mutex guards
// it, and its node stays in the cache until it is closed.
type File struct {
	e         *Engine
	n         *node
	cacheable bool // when it was opened, its data was worth caching
	upkeep    bool // it was opened for a migration or a repair

	handle    openfiles.Handle
	flushed   bool // it has saved writes in a Flush
	atimeRule AtimeRule
	streams   readahead.Streams

	pageReads stall.PageReads
}

// openExec is among the flags with which Linux opens a program that it is about to run. It keeps
// that file open until the program ends.
const openExec = 0x20

// Open opens a regular file, which then outlives its last name. Of the flags of
// open(2) it takes the access mode, and holds O_APPEND and O_TRUNC to the file's flags.
func (e *Engine) Open(ctx context.Context, ino uint64, flags int) (*File, error) {
	return e.open(ctx, ino, flags, false)
}

func (e *Engine) open(ctx context.Context, ino uint64, flags int, upkeep bool) (*File, error) {
	n := e.enter(ino)
	defer e.leave(n)
	rights, despite := accessModes[flags&syscall.O_ACCMODE], namespace.DespiteOfOpen(flags)
	if upkeep {
		despite = wire.AllFlags
	}
	if err := n.permit(ctx, rights, despite); err != nil {
		return nil, err
	}
	want := wire.Want_WANT_WRITE
	if rights&wire.RightWrite == 0 {
		want = wire.Want_WANT_READ
		n.prefetchInline(ctx)
	}
	nd := leases.Need{Want: want, Upkeep: upkeep, OnlyOpens: want == wire.Want_WANT_WRITE}
	if flags&openExec != 0 {
		// Only a lease that caches is sure to be recalled for a writer.
		nd.Want, nd.Runs = wire.Want_WANT_CACHE, true
	}
	if _, err := n.lease.Use(ctx, nd); err != nil {
		return nil, err
	}
	defer n.lease.Done()
	if !n.lease.Meta().IsRegular() {
		return nil, syscall.EINVAL
	}
	if err := namespace.CheckDespite(n.lease.Meta(), despite); err != nil && want == wire.Want_WANT_WRITE {
		return nil, err
	}
	if nd.OnlyOpens {
		if err := n.lease.DropPagesForWriter(ctx); err != nil {
			return nil, err
		}
	}
	f := &File{e: e, n: n, upkeep: upkeep, cacheable: n.lease.Held().Caches() && !n.lease.Busy(), handle: e.newHandle()}
	n.files.Open(&f.handle, rights)
	if rights&wire.RightWrite != 0 {
		n.names.RememberPath()
	}
	if nd.Runs {
		n.files.NoteRunning(&f.handle)
	}
	e.nodes.Activate(n)
	n.record()
	// Beside a writer, pages take an exclusive lease, and that would cost the file its parity.
	f.cacheable = f.cacheable && (n.lease.Meta().Parity == nil || n.files.Writers() == 0)
	return f, nil
}

func (e *Engine) newHandle() openfiles.Handle {
	return openfiles.Handle{ID: uint64(e.log.Failures.Open())}
}

// ID tells the file from all other files and folders that the client or its predecessors have opened.
func (f *File) ID() uint64 { return f.handle.ID }

// IsOpen reports whether this client has the inode open.
func (e *Engine) IsOpen(ino uint64) bool {
	n := e.enter(ino)
	defer e.leave(n)
	return n.files.Len() > 0
}

// Ino returns the file's inode number.
func (f *File) Ino() uint64 { return f.n.lease.Ino() }

// HasWriters reports whether this client has the file open for writing, through any File.
func (f *File) HasWriters() bool {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.n.files.Writers() > 0
}

// Close flushes and closes the file. It is closed even if that fails.
func (f *File) Close(ctx context.Context) error {
	e, n := f.e, f.n
	e.mon.Lock()
	defer e.mon.Unlock()
	if f.handle.Closed() {
		return syscall.EBADF
	}
	err := f.flush(ctx)
	if f.handle.Closed() {
		return syscall.EBADF
	}
	if f.upkeep && n.lease.Held() == wire.Lease_LEASE_EXCLUSIVE {
		// This lease is granted even while the file runs elsewhere, so no writer may inherit it.
		n.lease.GiveUp(wire.Lease_LEASE_READ)
	}
	n.showQueuedRead()
	if n.files.Close(&f.handle); n.files.Len() == 0 {
		n.data.Reader.DropAhead()
		e.node(f.Ino()) // counts as a use
		n.record()
	}
	return err
}

// Flags change how a read or write is carried out.
type Flags uint8

const (
	// Direct bypasses read-ahead and write-behind.
	Direct Flags = 1 << iota
	// Pages marks a call that fills or writes back the Kernel's pages.
	Pages
	// Append writes at the end of the file, whatever the offset.
	Append
	// DropPrivileges makes a write clear the set-ID bits that its [Caller] may not keep.
	DropPrivileges
	// Cached marks a program's write whose bytes the Kernel has also put in its pages.
	Cached
	// Unseen keeps a read from moving the access time.
	Unseen
	// Copying marks a read that the Kernel has cut short at the size that it knows.
	Copying
	// dropSetgid marks a Cached write that has yet to clear a set-group-ID bit without group execute.
	dropSetgid
)

// A List is scattered data. Segments may come in any order, and may be gone
// through more than once. All lie between Start and End.
type List = extent.List

// keepsServersBusy reports whether a contiguous call is large enough to do without
// read-ahead and write-behind: it spans a whole stripe, or fills more than a message.
func (f *File) keepsServersBusy(length int) bool {
	l := f.n.lease.Meta().Layout
	return length > wire.MaxPayload || length > writebehind.MaxBatch && int64(length) >= l.StripeSize*int64(l.StripeCount)
}

// needsWholeLease reports whether a contiguous call can have more bytes in one
// stripe unit than a message carries. Only a lease makes such a call atomic.
func (f *File) needsWholeLease(length int) bool {
	return length > wire.MaxPayload && f.n.lease.Meta().Layout.StripeSize > wire.MaxPayload
}
