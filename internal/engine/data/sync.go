package data

import (
	"context"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/objects"
)

// Unsynced reports whether this client has made writes that no sync has verified.
func (w *Writer) Unsynced() bool { return w.file.unsynced.Pending() }

// Receipts returns those of such writes.
func (w *Writer) Receipts() *verifier.Log { return &w.file.unsynced }

// Sync makes the file's writes, by any client, outlive a power cut, and commits this client's.
func (w *Writer) Sync(ctx context.Context, s *session.Session) error {
	if err := w.drain(ctx, extent.Everything); err != nil {
		return err
	}
	if err := w.syncObjects(ctx, s, true); err != nil {
		return err
	}
	return w.Save(ctx, s)
}

// SyncWritten syncs only the objects that this client has written, so that it works
// while the servers of the others are down. It commits nothing.
func (w *Writer) SyncWritten(ctx context.Context, s *session.Session) error {
	return w.syncObjects(ctx, s, false)
}

// syncObjects makes objects durable, and fails the file if they have lost writes. With
// all it takes in the objects that only other clients may have written.
func (w *Writer) syncObjects(ctx context.Context, s *session.Session, all bool) error {
	f, c := w.file, w.file.client
	if f.Inline() {
		return nil
	}
	file, err := f.Objects(s)
	if err != nil {
		return err
	}
	in := f.inode.Meta()
	check := f.unsynced.Begin(in.ObjectIno(), file.Inode.Groups)
	written, migrated := check.Written()
	var indexes []int
	for i := range in.Groups {
		if written[i] || all && in.Parity == nil && (f.inode.Held().Shared() || i < len(file.Ends) && file.Ends[i] > 0) {
			indexes = append(indexes, i)
		}
	}
	var states []objects.State
	var ofGroup map[uint32]uint64
	c.Monitor.Unlocked(func() {
		if states, err = c.Objects.Sync(ctx, file, indexes); err == nil && migrated {
			ofGroup, err = c.Objects.Losses(ctx)
		}
	})
	if err != nil {
		return err
	}
	if err = f.unsynced.End(check, states, ofGroup); err != nil {
		f.inode.Fail(err)
	}
	f.inode.Restate()
	return err
}
