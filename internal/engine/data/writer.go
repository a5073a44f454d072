package data

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/quota"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// settleTimeout bounds the wait for the servers to refuse what is left of a failed write.
const settleTimeout = 3 * time.Second

// A Writer changes a file's bytes, and commits the result to the metadata server. Writes
// that overlap reach the I/O servers in the order in which they were made. A write that
// fails after it was acknowledged is reported to the open files. The monitor's mutex
// guards it.
type Writer struct {
	file *File

	grant         *quota.Grant // nil if no quota limits the file's bytes
	ownersLimited bool         // as in the last view
	mustSpill     bool         // the last grant said that the next write can't be inline
}

// End returns where an append goes: past all writes, finished or not.
func (w *Writer) End() int64 {
	end := w.file.Size()
	if d := w.file.dirty; d != nil {
		end = max(end, d.queue.Reach())
	}
	return end
}

// begin readies the caches for a write of the span.
func (w *Writer) begin(target extent.Span) *dirty {
	w.file.Reader.noteWrite(target)
	return w.file.markDirty()
}

// noteStates records what objects said after this client changed them.
func (w *Writer) noteStates(states []objects.State) {
	f := w.file
	d, in := f.markDirty(), f.inode.Meta()
	perObject := func(changed, stored []int64) []int64 {
		if changed != nil {
			return slices.Clone(changed)
		}
		return append(make([]int64, 0, len(in.Groups)), stored...)[:len(in.Groups)]
	}
	d.ends, d.used = perObject(d.ends, in.Ends), perObject(d.used, in.Used)
	if len(d.measured) != len(in.Groups) {
		d.measured = make([]bool, len(in.Groups))
	}
	for _, state := range states {
		// Replies may overtake each other, but the first is newer than the inode, whose count may be too high.
		if !d.measured[state.Index] {
			d.measured[state.Index], d.used[state.Index] = true, 0
		}
		d.ends[state.Index] = max(d.ends[state.Index], state.Length)
		d.used[state.Index] = max(d.used[state.Index], state.Used)
		if f.unsynced.Add(in, state) {
			f.inode.Restate()
		}
	}
	f.observe(states)
}

// WriteInOrder writes to a shared file. Past the known size it goes one stripe
// unit at a time, so that a reader who follows the file sees only a prefix.
func (w *Writer) WriteInOrder(ctx context.Context, s *session.Session, p []byte, off int64) error {
	for len(p) > 0 {
		file, err := w.file.Objects(s)
		if err != nil {
			return err
		}
		frontier := max(off, w.file.Size())
		_, _, rest := file.Map.Locate(frontier)
		rest = min(rest, wire.MaxPayload) // the messages of one call may overtake each other
		part := p[:min(int64(len(p)), frontier+rest-off)]
		if err := w.WriteThrough(ctx, s, extent.Contiguous(part, off)); err != nil {
			return err
		}
		p, off = p[len(part):], off+int64(len(part))
	}
	return nil
}

// WriteThrough writes from the caller's own buffers, and waits.
func (w *Writer) WriteThrough(ctx context.Context, s *session.Session, list extent.List) error {
	f, ctx := w.file, objects.WithStart(ctx)
	file, err := f.Objects(s)
	if err != nil {
		return err
	}
	d := w.begin(list.Span())
	var stamp int64
	if f.inode.Held().Shared() {
		stamp = f.nextTime()
	}
	w.SendOpen()
	b, earlier := d.queue.Begin(list.Span())
	if err := w.awaitBatches(ctx, earlier); err != nil {
		w.endBatch(d, b)
		return err
	}
	states, err := w.change(ctx, s, &file, func() ([]objects.State, error) { return f.client.Objects.Write(ctx, file, list.Segments, stamp) })
	if f.dirty != d {
		w.endBatch(d, b)
		return session.ErrEvicted
	}
	w.noteStates(states)
	if err == nil {
		f.NoteWrite(list.End)
		if stamp != 0 {
			d.mtime, d.ctime = &stamp, stamp
		}
		w.endBatch(d, b)
		return nil
	}
	w.abandon(d, b, file)
	return err
}

// abandon ends a batch that failed. Parts of it may still be on their way, until
// each server has had a later request; and parts may lie past the size, until
// the metadata server has the lease back.
func (w *Writer) abandon(d *dirty, b *writebehind.Batch, file objects.File) {
	c := w.file.client
	d.failed = true
	w.file.inode.GiveUp()
	c.Monitor.Background(func() {
		ctx, cancel := context.WithTimeout(c.Monitor.Life(), settleTimeout)
		defer cancel()
		c.Monitor.Unlocked(func() { _, _ = c.Objects.Stat(ctx, file) })
		w.endBatch(d, b)
	})
}
