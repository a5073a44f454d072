package data

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// Inline reports whether the file's content is in its inode and not in objects.
func (f *File) Inline() bool { return f.inode.Meta().Inline && (f.dirty == nil || !f.dirty.spilled) }

// LacksInline reports whether the file has inline bytes that are not cached.
func (f *File) LacksInline() bool { return f.inline == nil && f.Inline() && f.Size() > 0 }

func (f *File) readInline(list extent.List) int64 {
	size := f.Size()
	for segment := range list.Segments {
		if segment.Offset < size {
			p := segment.Buf[:min(int64(len(segment.Buf)), size-segment.Offset)]
			clear(p[copy(p, f.inline[min(segment.Offset, int64(len(f.inline))):]):])
		}
	}
	return size
}

// WriteInline changes the content of a file that is inline, and stays so.
func (w *Writer) WriteInline(list extent.List) {
	f := w.file
	f.NoteWrite(list.End)
	f.dirty.inline = true
	if grow := int(list.End) - len(f.inline); grow > 0 {
		f.inline = append(f.inline, make([]byte, grow)...)
		f.inode.Reweigh()
	}
	for segment := range list.Segments {
		if len(segment.Buf) > 0 {
			copy(f.inline[segment.Offset:], segment.Buf)
		}
	}
}

// Spills reports whether a write that ends there must first move inline content to objects.
func (w *Writer) Spills(end int64) bool {
	return w.file.Inline() && (w.mustSpill || end > w.file.inode.Meta().Layout.InlineSize)
}

// PrepareObjects tells the metadata server that objects will be written, and moves an
// inline file's content to them. For that the caller must have the file to itself.
func (w *Writer) PrepareObjects(ctx context.Context, s *session.Session) error {
	f, c := w.file, w.file.client
	if in := f.inode.Meta(); in.Writing == wire.Writing_WRITING_NONE {
		req := &wire.CommitRequest{Caller: &wire.Caller{}, Ino: in.Ino, BeginWriting: true}
		if err := c.Server.Commit(ctx, s, req, c.Monitor.Deadline()); err != nil {
			return err
		}
	}
	if s.Ended() {
		return session.ErrEvicted
	}
	// Only the server sets this, so the groups of a new file are no longer provisional.
	if f.inode.Meta().Writing == wire.Writing_WRITING_NONE {
		return wire.Errorf(syscall.EIO, "the metadata server has not marked inode %d as being written", f.inode.Meta().Ino)
	}
	if !f.Inline() {
		return nil
	}
	file, err := f.Objects(s)
	if err != nil {
		return err
	}
	// The stored size covers the inline bytes, which are no hole.
	file.StoredSize = 0
	var states []objects.State
	if content, stored := f.inline, f.inode.Meta().Size > 0; len(content) > 0 {
		states, err = w.change(ctx, s, &file, func() ([]objects.State, error) {
			if stored {
				// The next commit deletes the stored inline bytes, which may have been synced.
				return c.Objects.WriteDurably(ctx, file, content)
			}
			return c.Objects.Write(ctx, file, extent.Contiguous(content, 0).Segments, 0)
		})
	}
	switch {
	case s.Ended():
		return session.ErrEvicted
	case err != nil:
		f.markDirty().failed = true
		f.inode.GiveUp()
		return err
	}
	w.noteStates(states)
	f.dirty.spilled, f.inline = true, nil
	f.inode.Reweigh()
	return nil
}
