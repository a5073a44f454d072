package data

import (
	"context"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
)

// Allocate punches a hole in a range or reserves disk for it, or both. It leaves the size
// and the times to NoteWrite. The caller must have the file to itself.
func (w *Writer) Allocate(ctx context.Context, s *session.Session, space objects.Space) error {
	ctx = objects.WithStart(ctx)
	f, servers := w.file, w.file.client.Objects
	if f.Inline() {
		if stored := int64(len(f.inline)); space.Punch && space.Offset < stored {
			clear(f.inline[space.Offset:min(space.Offset+space.Length, stored)])
			f.markDirty().inline = true
		}
		return nil
	}
	if err := w.drain(ctx, extent.Everything); err != nil {
		return err
	}
	// The disk comes first, so that a range which does not fit is not zeroed in part.
	if space.Reserve {
		err := w.changeSpace(ctx, s, func(file objects.File) ([]objects.State, bool, error) {
			return servers.Reserve(ctx, file, space.Offset, space.Length)
		})
		if err != nil || !space.Punch {
			return err
		}
	}
	return w.changeSpace(ctx, s, func(file objects.File) ([]objects.State, bool, error) {
		states, err := servers.Space(ctx, file, space)
		return states, false, err
	})
}

// changeSpace makes a request without the mutex, and records the disk that the objects then take.
func (w *Writer) changeSpace(ctx context.Context, s *session.Session, request func(objects.File) (_ []objects.State, undone bool, _ error)) error {
	f := w.file
	file, err := f.Objects(s)
	if err != nil {
		return err
	}
	f.Reader.DropAhead()
	var undone bool
	states, err := w.change(ctx, s, &file, func() (states []objects.State, err error) {
		states, undone, err = request(file)
		return states, err
	})
	if s.Ended() {
		return session.ErrEvicted
	}
	w.noteStates(states)
	for _, state := range states {
		f.dirty.used[state.Index] = state.Used
	}
	// The reply to a commit renews the quota grant, which has been charged for the whole range.
	// Giving up the lease does that too, but cuts off earlier reservations past the size.
	if err != nil && (!undone || w.Save(ctx, s) != nil) && !s.Ended() {
		d := f.markDirty()
		b, _ := d.queue.Begin(extent.Everything)
		w.abandon(d, b, file)
	}
	return err
}
