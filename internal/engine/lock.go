package engine

import (
	"context"

	"github.com/pfs/pfs/internal/namespace/locks"
)

// Lock sets or removes a lock, or fails with EAGAIN. With wait it waits for the
// lock until ctx ends. A lock that is granted just as that happens is kept, and
// is a success. The lock's Session is not used.
func (f *File) Lock(ctx context.Context, l locks.Lock, wait bool) error {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.e.locks.Set(ctx, (*lockFile)(f), l, wait)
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
