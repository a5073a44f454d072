package engine

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

const (
	// The batches of a file grow from minBatch to maxBatch. A write is never
	// split between two, so it reaches each server whole: a longer one is a batch
	// of its own length.
	minBatch = 64 << 10
	maxBatch = 1 << 20
	// largeWrite is the size from which a write has a batch of its own, and is
	// copied there without the mutex.
	largeWrite = 256 << 10
	// maxSegments bounds the separate ranges of one batch.
	maxSegments = 1024
	// maxLag stops a writer whose servers have fallen this far behind, so that a
	// recall never has much to wait for.
	maxLag = time.Second
)

// A batch is writes that go to the servers in one call. It holds their exact
// bytes, in the order in which they were written. Batches whose spans overlap
// are sent one after the other.
type batch struct {
	span
	buf      *buffer.Buffer // nil if the bytes are the caller's
	filled   int
	segments []striping.Segment
	session  *session
	sentAt   time.Time
	landed   bool
}

func (b *batch) touches(s span) bool {
	return b.overlaps(s) && (b.segments == nil || slices.ContainsFunc(b.segments, func(x striping.Segment) bool {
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
	b.segments = append(b.segments, striping.Segment{Offset: off, Buf: b.buf.Bytes[from:b.filled]})
}

// writing reports whether a write to the span has not reached its servers yet.
func (ed *edits) writing(s span) bool {
	return ed != nil && (ed.open != nil && ed.open.touches(s) ||
		slices.ContainsFunc(ed.flying, func(b *batch) bool { return b.touches(s) }))
}

// awaitRoom holds a writer back until the client and the file may buffer more.
func (e *Engine) awaitRoom(ctx context.Context, n *node, length int) error {
	for {
		ed, behind := n.edits, false
		if ed != nil && len(ed.flying) > 0 {
			behind = ed.buffered+int64(length) > window(n.content.pattern, e.dirty) || time.Since(ed.flying[0].sentAt) > maxLag
		}
		room := &n.changed
		if !behind {
			if e.dirty.fits(maxBatch) {
				return nil
			}
			for other := range e.active {
				e.sendOpen(other)
			}
			room = &e.room
		}
		if err := e.wait(ctx, room); err != nil {
			return err
		}
	}
}

func (e *Engine) newBatch(size int) *batch {
	e.dirty.used += int64(size)
	return &batch{buf: buffer.Get(size)}
}

func (e *Engine) freeBatch(ed *edits, b *batch) {
	if ed != nil {
		ed.buffered -= int64(b.filled)
	}
	e.dirty.used -= int64(len(b.buf.Bytes))
	b.buf.Free()
	e.room.fire()
}

// stage copies a large write into a batch, which writeBehind may then take.
func (e *Engine) stage(p []byte) *batch {
	b := e.newBatch(len(p))
	e.unlocked(func() { copy(b.buf.Bytes, p) })
	return b
}

func (e *Engine) unstage(b *batch) {
	if b.session == nil {
		e.freeBatch(nil, b)
	}
}

// beginWrite readies the caches for a write of the span.
func (e *Engine) beginWrite(n *node, target span) *edits {
	if size := n.size(); target.start < size && size < target.end {
		n.content.straddles++
	}
	n.content.writes++
	e.dropAhead(n, target)
	return e.edit(n)
}

// writeBehind takes a write into the buffer. staged, if not nil, has its bytes.
func (e *Engine) writeBehind(n *node, s *session, p []byte, off int64, staged *batch) error {
	if _, err := n.objectFile(s); err != nil {
		return err
	}
	ed := e.beginWrite(n, span{off, off + int64(len(p))})
	size := minBatch
	if b := ed.open; b != nil && (staged != nil || b.filled+len(p) > len(b.buf.Bytes)) {
		size = min(4*len(b.buf.Bytes), maxBatch)
		e.sendOpen(n)
	} else if b == nil && len(ed.flying) > 0 {
		size = maxBatch
	}
	if ed.open == nil {
		if ed.open = staged; staged == nil {
			ed.open = e.newBatch(max(size, len(p)))
		}
		ed.open.session = s
	}
	b := ed.open
	if staged == nil {
		copy(b.buf.Bytes[b.filled:], p)
	}
	b.add(off, len(p))
	ed.buffered += int64(len(p))
	e.noteWrite(n, off+int64(len(p)))
	if b == staged || b.filled >= maxBatch || len(b.segments) == maxSegments {
		e.sendOpen(n)
	}
	return nil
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

// sendOpen sends the batch that is being filled, if there is one.
func (e *Engine) sendOpen(n *node) {
	ed := n.edits
	if ed == nil || ed.open == nil {
		return
	}
	b := ed.open
	ed.open = nil
	earlier := ed.launch(b)
	e.background(func() {
		e.await(&n.changed, func() bool { return allLanded(earlier) })
		if n.edits != ed || ed.lost(everything) {
			ed.loseBatch(b)
			e.land(n, ed, b)
			return
		}
		file, err := n.objectFile(b.session)
		var states []objects.State
		if err == nil {
			e.unlocked(func() { states, err = e.objects.Write(e.life, file, slices.Values(b.segments), 0) })
		}
		if wire.CodeOf(err) == wire.CodeSessionLost {
			e.lose(b.session)
		}
		if n.edits == ed {
			e.noteStates(n, states)
		}
		if n.edits != ed || err == nil {
			e.land(n, ed, b)
			return
		}
		if !ed.lost(everything) && e.vitals.failures.Begin(trouble.Kind(err.Error())) {
			e.config.Log.Warn("a buffered write failed", zap.Uint64("inode", n.ino), zap.Error(err))
		}
		n.fail(err)
		ed.loseBatch(b)
		e.abandon(n, ed, b, file)
	})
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
