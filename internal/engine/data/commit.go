package data

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// ErrFailedWrites means that the lease is being given up because a write failed.
// The open files have the cause. What was being done can be tried again.
var ErrFailedWrites = errors.New("an earlier write failed")

// Quiesce sends what is buffered, and reports whether all of it has arrived and no
// commit is under way.
func (w *Writer) Quiesce() bool {
	d := w.file.dirty
	if d == nil {
		return true
	}
	w.SendOpen()
	return !d.queue.InFlight() && !d.saving
}

// PrepareCommit returns a commit of the changes as they are now, or nil if there are none.
func (w *Writer) PrepareCommit() *wire.CommitRequest {
	f, d := w.file, w.file.dirty
	if d == nil {
		return nil
	}
	in := f.inode.Meta()
	req := &wire.CommitRequest{
		Caller: &wire.Caller{}, Ino: in.Ino, Ctime: d.ctime, Ends: d.ends, Used: d.used, Spilled: d.spilled, Failed: d.failed,
		Change: &wire.AttrChange{Mode: d.mode, Uid: d.uid, Gid: d.gid, Atime: d.atime, Mtime: d.mtime},
	}
	if size := min(f.Size(), d.lostFrom); size > in.Size {
		req.Change.Size = &size
	}
	if d.inline && !d.spilled {
		req.Data = slices.Clone(f.inline)
	}
	return req
}

// Commit sends the last commit under a lease, however long that takes. Nothing may have
// changed since PrepareCommit.
func (w *Writer) Commit(s *session.Session, req *wire.CommitRequest) error {
	f, d := w.file, w.file.dirty
	err := f.client.Server.Commit(f.client.Monitor.Life(), s, req, time.Time{})
	if err == nil && f.dirty == d {
		f.markClean()
	}
	return err
}

// Save commits the changes so far, once their bytes have reached the I/O servers.
// Writes may go on meanwhile.
func (w *Writer) Save(ctx context.Context, s *session.Session) error {
	f, c := w.file, w.file.client
	for f.dirty != nil && f.dirty.saving {
		if err := c.Monitor.Wait(ctx, f.inode.Changed()); err != nil {
			return err
		}
	}
	d := f.dirty
	if d == nil {
		return nil
	}
	d.saving, d.since = true, time.Time{}
	defer func() {
		d.saving = false
		f.inode.Changed().Fire()
	}()
	// The size is taken first, so that it covers no byte that is still on its way.
	req, count := w.PrepareCommit(), d.count
	err := w.drain(ctx, extent.Everything)
	switch {
	case err != nil:
	case f.dirty != d:
		return session.ErrEvicted
	case d.failed:
		return ErrFailedWrites
	default:
		if d.queue.Empty() {
			req, count = w.PrepareCommit(), d.count
		}
		req.Ends, req.Used = d.ends, d.used
		err = c.Server.Commit(ctx, s, req, c.Monitor.Deadline())
	}
	if err != nil {
		d.since = time.Now()
		return err
	}
	d.forgetAttrs(req.Change)
	if f.dirty == d && d.count == count && !d.queue.InFlight() {
		f.markClean()
	}
	return nil
}

// Due reports whether changes have waited for longer than CommitInterval.
func (w *Writer) Due(now time.Time) bool {
	d := w.file.dirty
	return d != nil && !d.saving && !d.since.IsZero() && now.Sub(d.since) > CommitInterval
}

// Schedule notes that a Save of a dirty file is coming, so that the changes so far are no longer Due.
func (w *Writer) Schedule() { w.file.dirty.since = time.Time{} }
