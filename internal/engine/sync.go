package engine

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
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
		if errors.Is(err, errFailedWrites) {
			continue
		}
		if err == nil {
			err = cmp.Or(f.lost, f.report())
		}
		// Any other error, such as a timeout, leaves the loss for the next Sync to report.
		if f.lost != nil && errors.Is(err, f.lost) {
			f.failure, f.lost = nil, nil
		}
		return err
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
