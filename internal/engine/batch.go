package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/split"
)

// A batch is writes that go to the servers in one call. It holds their exact
// bytes, in the order in which they were written. Batches whose spans overlap
// are sent one after the other.
type batch struct {
	span
	buf      *buffer.Buffer // nil if the bytes are the caller's
	filled   int
	segments []split.Segment
	session  *session
	sentAt   time.Time
	landed   bool
}

func (b *batch) touches(s span) bool {
	return b.overlaps(s) && (b.segments == nil || slices.ContainsFunc(b.segments, func(x split.Segment) bool {
		return s.overlaps(span{x.Offset, x.Offset + int64(len(x.Buf))})
	}))
}

// add records that the next length bytes of the buffer belong at off.
func (b *batch) add(off int64, length int) {
	added := span{off, off + int64(length)}
	if b.filled == 0 {
		b.span = added
	}
	b.span = b.union(added)
	from := b.filled
	if last := len(b.segments) - 1; last >= 0 && b.segments[last].Offset+int64(len(b.segments[last].Buf)) == off {
		off, from, b.segments = b.segments[last].Offset, from-len(b.segments[last].Buf), b.segments[:last]
	}
	b.filled += length
	b.segments = append(b.segments, split.Segment{Offset: off, Buf: b.buf.Bytes[from:b.filled]})
}

// writing reports whether a write to the span has not reached its servers yet.
func (ed *edits) writing(s span) bool {
	return ed != nil && (ed.open != nil && ed.open.touches(s) ||
		slices.ContainsFunc(ed.flying, func(b *batch) bool { return b.touches(s) }))
}

// launch counts a batch as in flight, and returns those that it must wait for.
func (ed *edits) launch(b *batch) (earlier []*batch) {
	for _, other := range ed.flying {
		if other.overlaps(b.span) {
			earlier = append(earlier, other)
		}
	}
	b.sentAt, ed.flying = time.Now(), append(ed.flying, b)
	return earlier
}

// loseBatch keeps the size from covering bytes that were never written.
func (ed *edits) loseBatch(b *batch) { ed.lostFrom = min(ed.lostFrom, b.start) }

func (e *Engine) land(n *node, ed *edits, b *batch) {
	b.landed = true
	ed.flying = slices.DeleteFunc(ed.flying, func(other *batch) bool { return other == b })
	if b.buf != nil {
		e.freeBatch(ed, b)
	}
	n.changed.fire()
}

func allLanded(batches []*batch) bool {
	return !slices.ContainsFunc(batches, func(b *batch) bool { return !b.landed })
}

func (e *Engine) awaitBatches(ctx context.Context, n *node, batches []*batch) error {
	for !allLanded(batches) {
		if err := e.wait(ctx, &n.changed); err != nil {
			return err
		}
	}
	return nil
}

// drain returns once the writes so far that touch the span have landed.
func (e *Engine) drain(ctx context.Context, n *node, s span) error {
	ed := n.edits
	if !ed.writing(s) {
		return nil
	}
	if ed.open != nil && ed.open.touches(s) {
		e.sendOpen(n)
	}
	return e.awaitBatches(ctx, n, slices.DeleteFunc(slices.Clone(ed.flying), func(b *batch) bool { return !b.touches(s) }))
}
