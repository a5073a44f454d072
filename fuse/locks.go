package fuse

import (
	"context"
	"errors"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/fuse/internal/thread"
	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

var lockTypes = map[uint32]wire.LockType{
	syscall.F_UNLCK: wire.LockType_LOCK_TYPE_UNLOCK,
	syscall.F_RDLCK: wire.LockType_LOCK_TYPE_READ,
	syscall.F_WRLCK: wire.LockType_LOCK_TYPE_WRITE,
}

func lockOf(in *gofuse.LkIn) locks.Lock {
	owner := locks.Owner{ID: in.Owner, Flock: in.LkFlags&gofuse.LK_FLOCK != 0}
	return locks.Lock{Owner: owner, Type: lockTypes[in.Lk.Typ], Start: in.Lk.Start, End: in.Lk.End, PID: in.Lk.Pid}
}

func (fs *filesystem) GetLk(_ <-chan struct{}, in *gofuse.LkIn, out *gofuse.LkOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	held, found, err := fs.files.get(in.Fh).TestLock(ctx, lockOf(in))
	out.Lk = gofuse.FileLock{Typ: syscall.F_RDLCK, Start: held.Start, End: held.End, Pid: held.PID}
	if !found {
		out.Lk.Typ = syscall.F_UNLCK
	} else if held.Type == wire.LockType_LOCK_TYPE_WRITE {
		out.Lk.Typ = syscall.F_WRLCK
	}
	return fs.status(err)
}

func (fs *filesystem) SetLk(_ <-chan struct{}, in *gofuse.LkIn) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.status(fs.lock(ctx, ctx, in, nil))
}

func (fs *filesystem) SetLkw(_ <-chan struct{}, in *gofuse.LkIn) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	err := fs.lock(&gofuse.Context{Cancel: ctx.interrupted()}, ctx, in, func() wire.Waiter { return waiterOf(ctx, in) })
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		// A signal ends only a wait. A lock that is free is taken.
		if err = fs.lock(ctx, ctx, in, nil); errors.Is(err, syscall.EAGAIN) {
			return gofuse.EINTR
		}
	}
	return fs.status(err)
}

// waiterOf says how a wait counts in the search for deadlocks. As on Linux, only those for a
// process's fcntl locks do. The request for an OFD lock looks just the same, so the difference
// has to come from the system call that the thread is in.
func waiterOf(ctx *call, in *gofuse.LkIn) wire.Waiter {
	if in.LkFlags&gofuse.LK_FLOCK != 0 {
		return wire.Waiter_WAITER_EXEMPT
	}
	id, found := in.Pid, make(chan wire.Waiter, 1)
	go func() {
		switch command, known := thread.SecondArgument(id); {
		case known && uint32(command) == unix.F_OFD_SETLKW:
			found <- wire.Waiter_WAITER_EXEMPT
		case known && thread.Alone(id):
			found <- wire.Waiter_WAITER_ALONE
		default:
			found <- wire.Waiter_WAITER_THREAD
		}
	}()
	select {
	case waiter := <-found:
		return waiter
	case <-ctx.interrupted():
		return wire.Waiter_WAITER_EXEMPT
	}
}

func (fs *filesystem) lock(ctx, abandon context.Context, in *gofuse.LkIn, waiter func() wire.Waiter) error {
	f, l := fs.files.get(in.Fh), lockOf(in)
	if l.Type != wire.LockType_LOCK_TYPE_UNLOCK {
		fs.owners.claim(f, l.Owner)
	}
	return f.Lock(ctx, abandon, l, waiter)
}

func (f *openFile) unlock(ctx context.Context, owner locks.Owner) error {
	return f.Lock(ctx, ctx, locks.Lock{Owner: owner, Type: wire.LockType_LOCK_TYPE_UNLOCK, End: locks.EndOfFile}, nil)
}

// unlockAtClose ends the closing process's fcntl locks on the file. Its flock and
// OFD locks end only if this was the last close, which Release will tell.
func (fs *filesystem) unlockAtClose(ctx context.Context, f *openFile, process uint64) error {
	closer := locks.Owner{ID: process}
	others := fs.owners.flush(f, closer)
	err := f.unlock(ctx, closer)
	for _, owner := range others {
		err = errors.Join(err, f.Closing(ctx, owner))
	}
	return err
}
