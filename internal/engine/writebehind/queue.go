package writebehind

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/striping"
)

// A Queue is one file's writes that have not reached their servers. A batch may be sent
// only once the earlier ones that overlap it have ended. The monitor's mutex guards the
// queue, and the zero value is empty.
type Queue struct {
	open     *Batch   // takes small writes until it is sent
	inFlight []*Batch // the oldest first
	buffered int64    // bytes of writes in all batches
}

// Buffered returns the bytes of the writes that are held in memory.
func (q *Queue) Buffered() int64 { return q.buffered }

// InFlight reports whether any batch is on its way.
func (q *Queue) InFlight() bool { return len(q.inFlight) > 0 }

// Empty reports whether all writes have ended.
func (q *Queue) Empty() bool { return len(q.inFlight) == 0 && q.open == nil }

// Reach returns the offset past all batches in flight.
func (q *Queue) Reach() (end int64) {
	for _, b := range q.inFlight {
		end = max(end, b.End)
	}
	return end
}

// Behind reports whether a write of that length must wait for the batches in flight,
// of which there must be some.
func (q *Queue) Behind(p *Pool, pattern striping.Map, length int) bool {
	return q.buffered+int64(length) > p.window(pattern) || time.Since(q.inFlight[0].sentAt) > maxLag
}

// Append buffers a write, and reports whether that has filled the open batch, which must
// then be sent. staged, if not nil, has the bytes already. If the write needs a new batch,
// Append first calls sendOpen, which must TakeOpen without letting go of the mutex.
func (q *Queue) Append(p *Pool, s *session.Session, data []byte, off int64, staged *Batch, sendOpen func()) (full bool) {
	size := minBatch
	if b := q.open; b != nil && (staged != nil || b.filled+len(data) > len(b.buf.Bytes)) {
		size = min(4*len(b.buf.Bytes), MaxBatch)
		sendOpen()
	} else if b == nil && len(q.inFlight) > 0 {
		size = MaxBatch
	}
	if q.open == nil {
		if q.open = staged; staged == nil {
			q.open = p.newBatch(max(size, len(data)))
		}
		q.open.session = s
	}
	b := q.open
	if staged == nil {
		copy(b.buf.Bytes[b.filled:], data)
	}
	b.add(off, len(data))
	q.buffered += int64(len(data))
	return b == staged || b.filled >= MaxBatch || len(b.segments) == maxSegments
}

// TakeOpen counts the batch that is being filled as in flight, and returns it with those
// that it must wait for. It returns nil if there is none.
func (q *Queue) TakeOpen() (b *Batch, earlier []*Batch) {
	if b, q.open = q.open, nil; b == nil {
		return nil, nil
	}
	return b, q.start(b)
}

// Begin is TakeOpen for a change of a span that is made from the caller's own buffers.
func (q *Queue) Begin(s extent.Span) (b *Batch, earlier []*Batch) {
	b = &Batch{Span: s}
	return b, q.start(b)
}

func (q *Queue) start(b *Batch) (earlier []*Batch) {
	for _, other := range q.inFlight {
		if other.Overlaps(b.Span) {
			earlier = append(earlier, other)
		}
	}
	b.sentAt, q.inFlight = time.Now(), append(q.inFlight, b)
	return earlier
}

// End takes out a batch that has reached its servers, or never will.
func (q *Queue) End(p *Pool, b *Batch) {
	b.ended = true
	q.inFlight = slices.DeleteFunc(q.inFlight, func(other *Batch) bool { return other == b })
	if b.buf != nil {
		q.buffered -= int64(b.filled)
		p.free(b)
	}
}

// DiscardOpen drops the batch that is being filled. Those in flight end by themselves.
func (q *Queue) DiscardOpen(p *Pool) {
	if q.open != nil {
		q.buffered -= int64(q.open.filled)
		p.free(q.open)
		q.open = nil
	}
}

// Touches reports whether a write to the span has not reached its servers yet.
func (q *Queue) Touches(s extent.Span) bool {
	return q.OpenTouches(s) || slices.ContainsFunc(q.inFlight, func(b *Batch) bool { return b.touches(s) })
}

// OpenTouches reports whether the batch that is being filled has a write to the span.
func (q *Queue) OpenTouches(s extent.Span) bool { return q.open != nil && q.open.touches(s) }

// Touching returns the batches in flight that have a write to the span.
func (q *Queue) Touching(s extent.Span) []*Batch {
	return slices.DeleteFunc(slices.Clone(q.inFlight), func(b *Batch) bool { return !b.touches(s) })
}
