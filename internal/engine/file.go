package engine

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// A File is an open regular file. It is safe for concurrent use.
type File struct {
	e      *Engine
	n      *node
	rights uint32
	write  bool
	cached bool

	closed  bool
	broken  bool  // it lost writes or locks with a session
	failure error // of a delayed write, not reported yet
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

// Cached reports whether, when it was opened, the file's data was worth caching.
func (f *File) Cached() bool { return f.cached }

// usable returns why calls on the file must fail, if they must. f may be nil.
func (f *File) usable() error {
	switch {
	case f == nil:
	case f.closed:
		return syscall.EBADF
	case f.broken:
		return errEvicted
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
	for f := range n.files {
		if f.write && f.failure == nil {
			f.failure = err
		}
	}
}

func (n *node) breakFiles() {
	n.fail(errEvicted)
	for f := range n.files {
		f.broken = true
	}
}

// Flush returns once the file's writes can outlive this process.
func (f *File) Flush(ctx context.Context) error {
	f.e.mu.Lock()
	defer f.e.mu.Unlock()
	return f.flush(ctx)
}

func (f *File) flush(ctx context.Context) error {
	e, n := f.e, f.n
	if !f.write {
		return nil
	}
	// A flush is most often the last close. The commit can then give up the
	// lease, and spare the next client a recall.
	if n.edits != nil && n.writers == 1 && !n.paged && !f.flushed {
		f.flushed = true
		e.giveUp(n, wire.Lease_LEASE_READ)
	}
	if err := e.saveNow(ctx, n); err != nil {
		return err
	}
	if f.failure != nil {
		// This may be a child process's close, whose result nobody looks at.
		return f.failure
	}
	return f.report()
}

// Sync returns once the file's writes, by any client, can outlive a power cut.
func (f *File) Sync(ctx context.Context) error {
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		err := e.reading(ctx, n, f, need{want: wire.Want_WANT_READ}, func(s *session) error {
			if err := e.drain(ctx, n, everything); err != nil {
				return err
			}
			if err := e.syncObjects(ctx, n, s); err != nil {
				return err
			}
			return e.save(ctx, n, s)
		})
		if err == nil {
			return f.report()
		}
		if !errors.Is(err, errFailedWrites) {
			f.failure = nil
			return err
		}
	}
}

var errLostInRestart = wire.Errorf(syscall.EIO, "an I/O server lost power before it had synced writes to the file")

func (e *Engine) syncObjects(ctx context.Context, n *node, s *session) error {
	if n.inline() {
		return nil
	}
	file, err := n.objectFile(s)
	if err != nil {
		return err
	}
	unsynced := n.content.unsynced
	var indexes []int
	for i := range n.inode.Groups {
		if _, changed := unsynced[i]; changed || n.lease.Shared() || i < len(file.Ends) && file.Ends[i] > 0 {
			indexes = append(indexes, i)
		}
	}
	n.content.unsynced = nil
	var states []objects.State
	e.unlocked(func() { states, err = e.objects.Sync(ctx, file, indexes) })
	if err != nil {
		// The next sync has to vouch for them.
		for i, losses := range n.content.unsynced {
			if _, earlier := unsynced[i]; !earlier && unsynced != nil {
				unsynced[i] = losses
			}
		}
		if unsynced != nil {
			n.content.unsynced = unsynced
		}
		return err
	}
	for _, state := range states {
		if losses, ok := unsynced[state.Index]; ok && losses != state.Losses {
			n.fail(errLostInRestart)
			return errLostInRestart
		}
	}
	return nil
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
