package data

import (
	"context"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// AwaitRoom holds a writer back until the client and the file may buffer more.
func (w *Writer) AwaitRoom(ctx context.Context, length int) error {
	f, c := w.file, w.file.client
	for {
		var room *monitor.Signal
		switch d := f.dirty; {
		case d != nil && d.queue.InFlight() && d.queue.Behind(c.WriteBehind, f.objects.pattern, length):
			room = f.inode.Changed()
		case c.WriteBehind.Fits(writebehind.MaxBatch):
			return nil
		default:
			c.SendAll()
			room = c.WriteBehind.Freed()
		}
		if err := c.Monitor.Wait(ctx, room); err != nil {
			return err
		}
	}
}

// WriteBehind takes a write into the buffer, without letting go of the mutex. staged, if
// not nil, has its bytes.
func (w *Writer) WriteBehind(s *session.Session, p []byte, off int64, staged *writebehind.Batch) error {
	f, target := w.file, extent.Of(p, off)
	if _, err := f.Objects(s); err != nil {
		return err
	}
	full := w.begin(target).queue.Append(f.client.WriteBehind, s, p, off, staged, w.SendOpen)
	f.NoteWrite(target.End)
	if full {
		w.SendOpen()
	}
	return nil
}

// SendOpen sends the batch that is being filled, if there is one, in the background.
func (w *Writer) SendOpen() {
	d := w.file.dirty
	if d == nil {
		return
	}
	if b, earlier := d.queue.TakeOpen(); b != nil {
		w.file.client.Monitor.Background(func() { w.send(d, b, earlier) })
	}
}

// send writes a batch once the earlier ones that overlap it have ended.
func (w *Writer) send(d *dirty, b *writebehind.Batch, earlier []*writebehind.Batch) {
	f, c := w.file, w.file.client
	c.Monitor.Await(f.inode.Changed(), func() bool { return writebehind.AllEnded(earlier) })
	if f.dirty != d || d.lost(extent.Everything) {
		d.lose(b)
		w.endBatch(d, b)
		return
	}
	file, err := f.Objects(b.Session())
	var states []objects.State
	if err == nil {
		life := c.Monitor.Life()
		states, err = w.change(life, b.Session(), &file, func() ([]objects.State, error) { return c.Objects.Write(life, file, b.Segments(), 0) })
	}
	if wire.CodeOf(err) == wire.CodeSessionLost {
		c.Server.Lose(b.Session())
	}
	if f.dirty == d {
		w.noteStates(states)
	}
	if f.dirty != d || err == nil {
		w.endBatch(d, b)
		return
	}
	if !d.lost(extent.Everything) && c.Failures.Begin(logonce.Kind(err.Error())) {
		c.Log.Warn("a buffered write failed", zap.String("path", f.inode.Path()), zap.Uint64("inode", f.inode.Meta().Ino), zap.Error(err))
	}
	f.inode.Fail(err)
	d.lose(b)
	w.abandon(d, b, file)
}

func (w *Writer) endBatch(d *dirty, b *writebehind.Batch) {
	d.queue.End(w.file.client.WriteBehind, b)
	w.file.inode.Changed().Fire()
}

func (w *Writer) awaitBatches(ctx context.Context, batches []*writebehind.Batch) error {
	for !writebehind.AllEnded(batches) {
		if err := w.file.client.Monitor.Wait(ctx, w.file.inode.Changed()); err != nil {
			return err
		}
	}
	return nil
}

// drain returns once the writes so far that touch the span have ended.
func (w *Writer) drain(ctx context.Context, s extent.Span) error {
	d := w.file.dirty
	if !d.writing(s) {
		return nil
	}
	if d.queue.OpenTouches(s) {
		w.SendOpen()
	}
	return w.awaitBatches(ctx, d.queue.Touching(s))
}
