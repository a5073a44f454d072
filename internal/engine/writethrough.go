package engine

import (
	"context"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// writeInOrder writes to a shared file. Past the known size it goes one stripe
// unit at a time, so that a reader who follows the file sees only a prefix.
func (e *Engine) writeInOrder(ctx context.Context, n *node, s *session, p []byte, off int64) error {
	for len(p) > 0 {
		file, err := n.objectFile(s)
		if err != nil {
			return err
		}
		frontier := max(off, n.size())
		_, _, rest := file.Map.Locate(frontier)
		rest = min(rest, wire.MaxPayload) // the messages of one call may overtake each other
		part := p[:min(int64(len(p)), frontier+rest-off)]
		if err := e.writeThrough(ctx, n, s, contiguous(part, off)); err != nil {
			return err
		}
		p, off = p[len(part):], off+int64(len(part))
	}
	return nil
}

// writeThrough writes from the caller's own buffers, and waits.
func (e *Engine) writeThrough(ctx context.Context, n *node, s *session, list List) error {
	file, err := n.objectFile(s)
	if err != nil {
		return err
	}
	b, ed := &batch{span: list.span()}, e.beginWrite(n, list.span())
	var stamp int64
	if n.lease.Shared() {
		stamp = n.nextTime()
	}
	e.sendOpen(n)
	earlier := ed.launch(b)
	if err := e.awaitBatches(ctx, n, earlier); err != nil {
		e.land(n, ed, b)
		return err
	}
	var states []objects.State
	e.unlocked(func() { states, err = e.objects.Write(ctx, file, list.Segments, stamp) })
	if n.edits != ed {
		e.land(n, ed, b)
		return errEvicted
	}
	e.noteStates(n, states)
	if err == nil {
		e.noteWrite(n, list.End)
		if stamp != 0 {
			ed.mtime, ed.ctime = &stamp, stamp
		}
		e.land(n, ed, b)
		return nil
	}
	e.abandon(n, ed, b, file)
	return err
}

// abandon ends a batch that failed. Parts of it may still be on their way, until
// each server has had a later request; and parts may lie past the size, until
// the metadata server has the lease back.
func (e *Engine) abandon(n *node, ed *edits, b *batch, file objects.File) {
	ed.unsure = true
	e.giveUp(n, wire.Lease_LEASE_HOLD)
	e.background(func() {
		ctx, cancel := context.WithTimeout(e.life, pollTimeout)
		defer cancel()
		e.unlocked(func() { _, _ = e.objects.Stat(ctx, file) })
		e.land(n, ed, b)
	})
}
