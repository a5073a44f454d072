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
