package engine

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

func (n *node) readInline(list List) int64 {
	size := n.size()
	for segment := range list.Segments {
		if segment.Offset < size {
			p := segment.Buf[:min(int64(len(segment.Buf)), size-segment.Offset)]
			clear(p[copy(p, n.data[min(segment.Offset, int64(len(n.data))):]):])
		}
	}
	return size
}

func (e *Engine) writeInline(n *node, list List) {
	e.noteWrite(n, list.End)
	n.edits.data = true
	if grow := int(list.End) - len(n.data); grow > 0 {
		n.data = append(n.data, make([]byte, grow)...)
		e.reweigh(n)
	}
	for segment := range list.Segments {
		if len(segment.Buf) > 0 {
			copy(n.data[segment.Offset:], segment.Buf)
		}
	}
}

// prepareObjects tells the server that objects will be written, and moves an
// inline file's content to them. That takes a solo user.
func (e *Engine) prepareObjects(ctx context.Context, n *node, s *session) error {
	if n.inode.Writing == wire.Writing_WRITING_NONE {
		req := &wire.CommitRequest{Caller: &wire.Caller{}, Ino: n.ino, BeginWriting: true}
		if err := e.sendCommit(ctx, s, req, time.Now().Add(e.config.Timeout)); err != nil {
			return err
		}
	}
	if e.session != s {
		return errEvicted
	}
	if !n.inline() {
		return nil
	}
	file, err := n.objectFile(s)
	if err != nil {
		return err
	}
	// The stored size covers the inline bytes, which are no hole.
	file.StoredSize = 0
	var states []objects.State
	if data, stored := n.data, n.inode.Size > 0; len(data) > 0 {
		e.unlocked(func() {
			if stored {
				// The stored inline bytes go with the next commit, and may have been synced.
				states, err = e.objects.WriteDurably(ctx, file, data)
			} else {
				states, err = e.objects.Write(ctx, file, contiguous(data, 0).Segments, 0)
			}
		})
	}
	switch {
	case e.session != s:
		return errEvicted
	case err != nil:
		e.edit(n).unsure = true
		e.giveUp(n, wire.Lease_LEASE_HOLD)
		return err
	}
	e.noteStates(n, states)
	n.edits.spilled, n.data = true, nil
	e.reweigh(n)
	return nil
}
