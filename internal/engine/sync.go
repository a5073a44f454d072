package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/pfs/pfs/internal/wire"
)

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
	// Another sync may report a loss and forget it while this one waits.
	pending, failures := f.lost, n.failures
	err := errFailedWrites
	for r := new(rounds); errors.Is(err, errFailedWrites); {
		if err = e.nextRound(ctx, r); err == nil {
			err = e.reading(ctx, n, f, need{want: wire.Want_WANT_READ}, func(s *session) error { return e.sync(ctx, n, s) })
		}
	}
	if err == nil {
		err = cmp.Or(f.lost, f.report(), pending)
	}
	if err == nil && n.failures != failures {
		err = n.lastFailure
	}
	// Any other error, such as a timeout, leaves the loss for the next Sync to report.
	if f.lost != nil && errors.Is(err, f.lost) {
		f.failure, f.lost = nil, nil
	}
	return err
}

func (e *Engine) sync(ctx context.Context, n *node, s *session) error {
	if err := e.drain(ctx, n, everything); err != nil {
		return err
	}
	if err := e.syncObjects(ctx, n, s, allWrites); err != nil {
		return err
	}
	return e.save(ctx, n, s)
}
