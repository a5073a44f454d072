package readahead

import (
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/striping"
)

// A chunk is parts of a file that were read before they were asked for. The monitor's
// mutex guards it, but for its bytes: only the fetch writes them, before ready is set.
type chunk struct {
	extent.Span                // holds the parts
	parts       []extent.Span  // rising
	buf         *buffer.Buffer // their bytes, one after the other
	owner       *stream
	before      *chunk // must arrive before this one is asked for, unless a reader needs it
	usedAt      time.Time
	unread      int64
	refs        int // the fetch, the readers, and the Cache until the chunk is dropped
	ready       bool
	dropped     bool
	arrived     monitor.Signal
}

func (c *chunk) weight() int64 { return max(int64(len(c.buf.Bytes)), minChunkWeight) }

// from returns what the chunk has of a span, from the span's start.
func (c *chunk) from(s extent.Span) []byte {
	if s.Start < c.Start || s.Start >= c.End {
		return nil
	}
	rest := c.buf.Bytes
	for _, part := range c.parts {
		if part.Start <= s.Start && s.Start < part.End {
			return rest[s.Start-part.Start : min(s.End, part.End)-part.Start]
		}
		rest = rest[part.Len():]
	}
	return nil
}

// behind returns the chunk that must arrive before c is asked for, if any. Requests
// to one server share its link, so more than two would only delay the first.
func (c *chunk) behind(ahead []*chunk, pattern striping.Map) *chunk {
	start := c.Start - max(2*stripe(pattern), MinInFlight)
	for _, other := range ahead {
		if other.owner == c.owner && other.Start == start {
			return other
		}
	}
	return nil
}

// stopQueueing ends the chunk's wait for the one before, whose server may be away.
func (c *chunk) stopQueueing() {
	if c.before != nil {
		c.before.arrived.Fire()
		c.before = nil
	}
}

func (c *chunk) segments(yield func(split.Segment) bool) {
	rest := c.buf.Bytes
	for _, part := range c.parts {
		if !yield(split.Segment{Offset: part.Start, Buf: rest[:part.Len()]}) {
			return
		}
		rest = rest[part.Len():]
	}
}

func (p *Pool) unref(c *chunk) {
	if c.refs--; c.refs == 0 {
		p.used -= c.weight()
		c.buf.Free()
	}
}

// Buffers is the bytes of a read, where they already lie in memory.
type Buffers struct {
	Pieces [][]byte

	pool   *Pool
	chunks []*chunk // of the pieces, unless they are the reader's own
}

// Shared reports whether the pieces are in read-ahead's memory, and not the reader's own.
func (b Buffers) Shared() bool { return b.chunks != nil }

// Release must be called once, when the pieces are no longer needed. It takes the mutex itself.
func (b Buffers) Release() {
	if len(b.chunks) > 0 {
		b.pool.mon.Lock()
		defer b.pool.mon.Unlock()
		b.ReleaseLocked()
	}
}

// ReleaseLocked is Release for a caller that holds the mutex.
func (b Buffers) ReleaseLocked() {
	for _, c := range b.chunks {
		b.pool.unref(c)
	}
}
