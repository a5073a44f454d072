package client

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

// A LockType says whom a lock keeps out.
type LockType int

// The types of lock.
const (
	// ReadLock can be shared with other read locks.
	ReadLock LockType = iota + 1
	// WriteLock is shared with none.
	WriteLock
)

// Lock waits for a lock on the whole file: the one that flock(2) takes through a
// mount. Locks are advisory and hold across all clients. They belong to the open
// file, not to a goroutine or a Client, and last until Unlock or Close.
//
// To change the type of its lock, a file first lets go of the one it has.
func (f *File) Lock(ctx context.Context, t LockType) error {
	_, err := f.h.lock(ctx, t, wholeFile, true)
	return err
}

// TryLock is [File.Lock], except that it reports false in place of waiting.
func (f *File) TryLock(ctx context.Context, t LockType) (bool, error) {
	return f.h.lock(ctx, t, wholeFile, false)
}

// Unlock releases the lock that [File.Lock] took, if there is one.
func (f *File) Unlock() error { return f.h.unlock(wholeFile) }

// LockRange waits for a lock on n bytes from off, or on all from off however far
// the file grows if n is 0. The lock replaces those that the file has on these
// bytes. It is the one that fcntl(2) takes through a mount, and has nothing to do
// with that of [File.Lock].
//
// Waiters are served in order. As with an OFD lock, a cycle of waits is not taken for a
// deadlock, since another goroutine may yet unlock one of the Files. Only ctx ends such a wait.
func (f *File) LockRange(ctx context.Context, t LockType, off, n int64) error {
	_, err := f.h.lock(ctx, t, lockScope{off: off, n: n}, true)
	return err
}

// TryLockRange is [File.LockRange], except that it reports false in place of waiting.
func (f *File) TryLockRange(ctx context.Context, t LockType, off, n int64) (bool, error) {
	return f.h.lock(ctx, t, lockScope{off: off, n: n}, false)
}

// UnlockRange releases what [File.LockRange] locked of n bytes from off, or of all
// from off if n is 0.
func (f *File) UnlockRange(off, n int64) error { return f.h.unlock(lockScope{off: off, n: n}) }

// A lockScope is what a lock covers.
type lockScope struct {
	flock  bool
	off, n int64
}

var wholeFile = lockScope{flock: true}

// answerPatience is how long a call whose context has ended still waits to hear whether it
// got its lock.
const answerPatience = 5 * time.Second

var lockTypes = map[LockType]wire.LockType{
	ReadLock:  wire.LockType_LOCK_TYPE_READ,
	WriteLock: wire.LockType_LOCK_TYPE_WRITE,
}

func (h *handle) lock(ctx context.Context, t LockType, s lockScope, wait bool) (locked bool, err error) {
	err = h.call(ctx, "lock", fileAccess, func() error {
		kind, ok := lockTypes[t]
		if !ok {
			return invalid("the lock type %d is neither ReadLock nor WriteLock", t)
		}
		waiting, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(h.open, stop)()
		abandon, giveUp := context.WithCancel(context.Background())
		defer giveUp()
		defer context.AfterFunc(waiting, func() { time.AfterFunc(answerPatience, giveUp) })()
		var waiter func() wire.Waiter
		if wait {
			waiter = func() wire.Waiter { return wire.Waiter_WAITER_EXEMPT }
		}
		err := h.setLock(waiting, abandon, kind, s, waiter)
		switch locked = err == nil; {
		case errors.Is(err, syscall.EAGAIN):
			return nil
		case err != nil && h.open.Err() != nil:
			return fs.ErrClosed
		}
		return err
	})
	return locked, err
}

// unlock takes no context, since a lock that outlived a cancellation would keep
// others waiting.
func (h *handle) unlock(s lockScope) error {
	return h.call(context.Background(), "unlock", fileAccess, func() error { return h.release(s) })
}

func (h *handle) dropLocks() error { return cmp.Or(h.release(wholeFile), h.release(lockScope{})) }

// release costs no round trip unless the handle has a lock of that kind.
func (h *handle) release(s lockScope) error {
	return h.setLock(context.Background(), context.Background(), wire.LockType_LOCK_TYPE_UNLOCK, s, nil)
}

func (h *handle) setLock(ctx, abandon context.Context, kind wire.LockType, s lockScope, waiter func() wire.Waiter) error {
	if s.off < 0 || s.n < 0 || s.n-1 > math.MaxInt64-s.off {
		return invalid("%d bytes at %d leave the range of offsets", s.n, s.off)
	}
	l := locks.Lock{Owner: locks.Owner{ID: h.id, Flock: s.flock}, Type: kind, Start: uint64(s.off), End: locks.EndOfFile, PID: uint32(os.Getpid())}
	if s.n > 0 {
		l.End = l.Start + uint64(s.n) - 1
	}
	return h.file.Lock(ctx, abandon, l, waiter)
}
