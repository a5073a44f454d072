package writebehind

import (
	"iter"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc/buffer"
)

// A Batch is writes that go to the servers in one call. It holds their exact bytes, in
// the order in which they were written. The monitor's mutex guards it, and its segments
// don't change once it is in flight.
type Batch struct {
	extent.Span
	buf      *buffer.Buffer // nil if the bytes are the caller's
	filled   int
	segments []split.Segment
	session  *session.Session // nil until a queue buffers a write in it
	sentAt   time.Time
	ended    bool
}

// Segments returns the writes of a batch that Append has filled.
func (b *Batch) Segments() iter.Seq[split.Segment] { return slices.Values(b.segments) }

// Session returns the session in which Append began the batch.
func (b *Batch) Session() *session.Session { return b.session }

func (b *Batch) touches(s extent.Span) bool {
	return b.Overlaps(s) && (b.segments == nil || slices.ContainsFunc(b.segments, func(x split.Segment) bool {
		return s.Overlaps(extent.Of(x.Buf, x.Offset))
	}))
}

// add records that the next length bytes of the buffer belong at off.
func (b *Batch) add(off int64, length int) {
	added := extent.Between(off, off+int64(length))
	if b.filled == 0 {
		b.Span = added
	}
	b.Span = b.Union(added)
	from := b.filled
	if last := len(b.segments) - 1; last >= 0 && b.segments[last].Offset+int64(len(b.segments[last].Buf)) == off {
		off, from, b.segments = b.segments[last].Offset, from-len(b.segments[last].Buf), b.segments[:last]
	}
	b.filled += length
	b.segments = append(b.segments, split.Segment{Offset: off, Buf: b.buf.Bytes[from:b.filled]})
}

// AllEnded reports whether none of the batches is in flight any more.
func AllEnded(batches []*Batch) bool {
	return !slices.ContainsFunc(batches, func(b *Batch) bool { return !b.ended })
}
