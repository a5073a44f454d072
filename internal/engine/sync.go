package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// Flush returns once the file and its writes can outlive this process, unless it is durable only at a sync.
func (f *File) Flush(ctx context.Context) error {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	return f.flush(ctx)
}

func (f *File) flush(ctx context.Context) error {
	n := f.n
	if f.handle.Writes() {
		// A flush is most often the last close. The commit can then give up the
		// lease, and spare the next client a recall.
		postpones := n.durableAtFsync() && n.lease.Delegation().Usable()
		if n.data.Dirty() && n.files.Writers() == 1 && !n.lease.Paged() && !f.flushed && !postpones {
			f.flushed = true
			n.lease.GiveUp(wire.Lease_LEASE_READ)
		}
		if err := n.save(ctx); err != nil {
			return err
		}
	}
	if n.lease.Delegation().Unborn() && !n.durableAtFsync() {
		if err := cmp.Or(n.awaitIntents(ctx), f.handle.Broken()); err != nil {
			return err
		}
	}
	// This may be a child process's close, whose result nobody looks at.
	return f.handle.Peek()
}

// save commits the file's changes, for a caller that is not using the lease.
func (n *node) save(ctx context.Context) error {
	for r := new(monitor.Retries); n.data.Dirty(); {
		if n.lease.Releasing() {
			if err := n.lease.AwaitRelease(ctx); err != nil {
				return err
			}
			continue
		}
		n.lease.UseHeld()
		err := n.data.Writer.Save(ctx, n.e.meta.Current())
		n.lease.Done()
		if !errors.Is(err, data.ErrFailedWrites) {
			return err
		}
		n.lease.GiveUp(wire.Lease_LEASE_HOLD)
		if err := n.e.mon.Backoff(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// Sync returns once the file's writes, by any client, can outlive a power cut. So can all of this
// client's changes of names by then, and its closed files that are durable at a sync.
func (f *File) Sync(ctx context.Context) error {
	n := f.n
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	began := n.files.BeginSync(&f.handle)
	err := n.sync(ctx, leases.Need{File: &f.handle, Want: wire.Want_WANT_READ})
	if err == nil {
		err = f.e.log.Sync(ctx, intents.Cursor(f.handle.ID), f.e.mon.Deadline())
	}
	return n.files.EndSync(&f.handle, began, err)
}

// sync syncs the file's objects, and commits its changes.
func (n *node) sync(ctx context.Context, nd leases.Need) error {
	// A primary with too few copies is in reach, so only its refusals show that a recall need not wait.
	ctx, _ = objects.WatchSetbacks(objects.WithStart(ctx))
	err := data.ErrFailedWrites
	for r := new(monitor.Retries); errors.Is(err, data.ErrFailedWrites); {
		if err = n.e.mon.Backoff(ctx, r); err == nil {
			err = n.reading(ctx, nd, func(ctx context.Context, s *session.Session) error { return n.data.Writer.Sync(ctx, s) })
		}
	}
	return err
}
