package engine

import (
	"context"

	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

// Lock sets or removes a lock. The lock's Session is not used.
//
// If another lock is in the way it fails with EAGAIN, unless waiter is set. Then it waits
// until ctx ends, or fails with EDEADLK. waiter is called, once, only if there is a wait.
//
// A lock that is granted just as ctx ends is kept, and is a success. To learn of that, the
// call waits for the server's answer until abandon ends too. After that the lock may still
// be granted, and lasts until it is removed.
func (f *File) Lock(ctx, abandon context.Context, l locks.Lock, waiter func() wire.Waiter) error {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.e.locks.Set(ctx, abandon, (*lockFile)(f), l, waiter)
}

// TestLock returns a lock that is in the way of l, if there is one.
func (f *File) TestLock(ctx context.Context, l locks.Lock) (conflict locks.Lock, found bool, err error) {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.e.locks.Test(ctx, (*lockFile)(f), l)
}

// Closing tells other clients that the owner's locks may be about to go, so that
// a call which would fail on them waits a moment.
func (f *File) Closing(ctx context.Context, owner locks.Owner) error {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.e.locks.Closing(ctx, (*lockFile)(f), owner)
}
