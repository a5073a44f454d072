package engine

import (
	"cmp"
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A File is an open regular file. It is safe for concurrent use.
type File struct {
	e      *Engine
	n      *node
	rights uint32
	write  bool
	cached bool // when it was opened, its data was worth caching

	closed  bool
	broken  error // why all calls fail, as after losing writes or locks with a session
	failure error // of a delayed write, not reported yet
	lost    error // likewise, until Sync itself has reported it
	flushed bool  // it has saved writes in a Flush
	streams streams
}

var accessModes = [syscall.O_ACCMODE + 1]uint32{
	syscall.O_RDONLY:  wire.RightRead,
	syscall.O_WRONLY:  wire.RightWrite,
	syscall.O_RDWR:    wire.RightRead | wire.RightWrite,
	syscall.O_ACCMODE: wire.RightRead | wire.RightWrite,
}

// Open opens a regular file, which then outlives its last name. Of the flags of
// open(2) it takes the access mode.
func (e *Engine) Open(ctx context.Context, ino uint64, flags int) (*File, error) {
	n := e.enter(ino)
	defer e.leave(n)
	rights := accessModes[flags&syscall.O_ACCMODE]
	if err := e.permit(ctx, n, rights); err != nil {
		return nil, err
	}
	write := rights&wire.RightWrite != 0
	if !write {
		e.noteReading(ctx, n)
	}
	nd := need{want: wire.Want_WANT_READ}
	if write {
		nd.want = wire.Want_WANT_WRITE
	}
	if _, err := e.use(ctx, n, nil, nd); err != nil {
		return nil, err
	}
	defer e.done(n)
	if !n.inode.IsRegular() {
		return nil, syscall.EINVAL
	}
	f := &File{e: e, n: n, rights: rights, write: write, cached: n.lease.Caches() && !n.busy}
	if n.files == nil {
		n.files = map[*File]struct{}{}
	}
	n.files[f], e.active[n] = struct{}{}, struct{}{}
	if write {
		n.writers++
	}
	return f, nil
}

// Ino returns the file's inode number.
func (f *File) Ino() uint64 { return f.n.ino }

// usable returns why calls on the file must fail, if they must. f may be nil.
func (f *File) usable() error {
	switch {
	case f == nil:
	case f.closed:
		return syscall.EBADF
	case f.broken != nil:
		return f.broken
	}
	return nil
}

// report returns, once, the failure of a delayed write.
func (f *File) report() error {
	err := f.failure
	f.failure = nil
	if err == nil && f.write {
		err = f.usable()
	}
	return err
}

// fail makes every file that is open for writing report a lost write.
func (n *node) fail(err error) {
	n.failures, n.lastFailure = n.failures+1, err
	for f := range n.files {
		if f.write {
			f.failure, f.lost = cmp.Or(f.failure, err), cmp.Or(f.lost, err)
		}
	}
}

func (n *node) breakFiles(err error) {
	n.fail(err)
	for f := range n.files {
		f.broken = err
	}
}

// Close flushes and closes the file. It is closed even if that fails.
func (f *File) Close(ctx context.Context) error {
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.closed {
		return syscall.EBADF
	}
	err := f.flush(ctx)
	if f.closed {
		return syscall.EBADF
	}
	f.closed = true
	delete(n.files, f)
	if f.write {
		n.writers--
	}
	if len(n.files) == 0 {
		n.files = nil
		e.dropAhead(n, everything)
		e.node(n.ino)
	}
	return err
}
