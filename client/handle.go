package client

import (
	"context"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
)

// A handle is an open file or folder: what the Files that WithContext makes share.
type handle struct {
	client *Client
	name   string
	ino    uint64
	file   *engine.File   // nil for a folder
	folder *engine.Folder // nil for a file
	flags  openFlags
	id     uint64 // owns its locks

	pointer pointer
	listing listing // guarded by pointer

	// open ends, under mu, when the handle starts to close. No call starts after that.
	mu      sync.Mutex
	open    context.Context
	shut    context.CancelFunc
	calls   sync.WaitGroup
	closing sync.Once
}

func newHandle(c *Client, name string, ino uint64, file *engine.File, flags openFlags) *handle {
	h := &handle{client: c, name: name, ino: ino, file: file, flags: flags, pointer: newPointer()}
	h.open, h.shut = context.WithCancel(context.Background())
	return h
}

func (h *handle) atimeRule() engine.AtimeRule {
	if h.flags.has(syscall.O_NOATIME) {
		return engine.Noatime
	}
	return h.client.atimes
}

// An access is what a call needs the handle to be open for.
type access int

const (
	anyAccess    access = iota
	fileAccess          // not a folder
	readAccess          // of a file
	writeAccess         // of a file
	offsetAccess        // writing where the caller says
)

func (h *handle) permits(a access) error {
	switch {
	case a != anyAccess && h.file == nil:
		return syscall.EISDIR
	case a == readAccess && !h.flags.reads():
		return errNotReadable
	case a >= writeAccess && !h.flags.writes():
		return errNotWritable
	case a == offsetAccess && h.flags.has(os.O_APPEND):
		return invalid("a file opened with O_APPEND can't be written at an offset")
	}
	return nil
}

// enter starts a call, which close waits for until calls.Done.
func (h *handle) enter(ctx context.Context, a access) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Err() != nil {
		return fs.ErrClosed
	}
	if err := h.permits(a); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	h.calls.Add(1)
	return nil
}

// call runs work as one call, and names the file in its error.
func (h *handle) call(ctx context.Context, op string, a access, work func() error) error {
	err := h.enter(ctx, a)
	if err == nil {
		defer h.calls.Done()
		err = work()
	}
	return pathError(op, h.name, err)
}

// close returns fs.ErrClosed to all but its first caller, once that one is done.
func (h *handle) close() error {
	err := fs.ErrClosed
	h.closing.Do(func() {
		h.mu.Lock()
		h.shut()
		h.mu.Unlock()
		h.calls.Wait()
		defer h.client.handles.forget(h)
		if err = nil; h.file == nil {
			h.folder.Close()
			return
		}
		// The writes are saved first, so that whoever gets a lock next finds them
		// even if this process dies.
		err = h.file.Close(context.Background())
		if unlockErr := h.dropLocks(); err == nil {
			err = unlockErr
		}
	})
	return err
}

// A pointer is a position that one call at a time reads and moves.
type pointer struct {
	busy chan struct{}
	at   int64
}

func newPointer() pointer { return pointer{busy: make(chan struct{}, 1)} }

// hold runs work once no other call is using the pointer.
func (p *pointer) hold(ctx context.Context, work func() error) error {
	select {
	case p.busy <- struct{}{}:
		defer func() { <-p.busy }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
