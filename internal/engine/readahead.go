package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/split"
	"github.com/pfs/pfs/striping"
)

const (
	// aheadLife is how long a chunk waits to be read.
	aheadLife = 5 * time.Second
	// minChunkWeight bounds the number of chunks, which a read goes through.
	minChunkWeight = 128 << 10
	// minInFlight is what a stream may ask for at once, however few its servers.
	minInFlight = 16 * chunkSize
)

// A chunk is parts of a file that were read before they were asked for.
type chunk struct {
	span                   // holds the parts
	parts   []span         // rising
	buf     *buffer.Buffer // their bytes, one after the other
	owner   *stream
	before  *chunk // must arrive before this one is asked for, unless a reader needs it
	usedAt  time.Time
	unread  int64
	refs    int // the fetch, readers, and the file while the chunk is good
	ready   bool
	dropped bool
	arrived signal
}

func (c *chunk) weight() int64 { return max(int64(len(c.buf.Bytes)), minChunkWeight) }

// from returns what the chunk has of a span, from the span's start.
func (c *chunk) from(s span) []byte {
	if s.start < c.start || s.start >= c.end {
		return nil
	}
	rest := c.buf.Bytes
	for _, part := range c.parts {
		if part.start <= s.start && s.start < part.end {
			return rest[s.start-part.start : min(s.end, part.end)-part.start]
		}
		rest = rest[part.len():]
	}
	return nil
}

// A Loan is the bytes of a read, where they already lie in memory.
type Loan struct {
	Pieces [][]byte

	e      *Engine
	chunks []*chunk // of the pieces, unless they are the caller's
}

// Return must be called once, when the pieces are no longer needed.
func (l Loan) Return() {
	if len(l.chunks) > 0 {
		l.e.mu.Lock()
		defer l.e.mu.Unlock()
		l.unref()
	}
}

func (l Loan) unref() {
	for _, c := range l.chunks {
		l.e.unref(c)
	}
}

// window returns how many bytes in flight keep all of a file's servers busy.
func window(pattern striping.Map, b budget) int64 {
	return min(4*stripe(pattern), b.limit*3/4)
}

// stripe returns how many bytes give each of a file's servers at least a chunk.
func stripe(pattern striping.Map) int64 {
	return int64(pattern.Objects()) * max(pattern.Unit(), chunkSize)
}

// readAhead fetches what a stream will need, and serves the read if it has it.
// If not, the loan is empty.
func (f *File) readAhead(ctx context.Context, s *session, read span) (Loan, error) {
	e, n := f.e, f.n
	file, err := n.objectFile(s)
	if read.end = min(read.end, n.size()); err != nil || read.len() <= 0 {
		return Loan{}, err
	}
	reader, forgotten := f.streams.follow(read)
	e.dropChunks(n, func(c *chunk) bool { return c.owner == forgotten || c.owner == reader && c.end <= reader.passed() })
	reader.plan(window(file.Map, e.ahead), n.size(), func(parts []span) bool { return e.fetchChunk(n, file, reader, parts) })

	loan := e.findAhead(n, read)
	if len(loan.chunks) == 0 {
		return Loan{}, nil
	}
	for _, c := range loan.chunks {
		c.refs++
		c.release()
	}
	for _, c := range loan.chunks {
		for !c.ready && err == nil {
			err = e.wait(ctx, &c.arrived)
		}
	}
	if err != nil || slices.ContainsFunc(loan.chunks, func(c *chunk) bool { return c.dropped }) {
		loan.unref()
		return Loan{}, err
	}
	for i, c := range loan.chunks {
		c.usedAt, c.unread = time.Now(), c.unread-int64(len(loan.Pieces[i]))
	}
	e.dropChunks(n, func(c *chunk) bool { return c.unread <= 0 })
	return loan, nil
}

// findAhead returns the chunks that cover a span, if any do, without holding them.
func (e *Engine) findAhead(n *node, rest span) Loan {
	loan := Loan{e: e}
	for rest.len() > 0 {
		at := slices.IndexFunc(n.content.ahead, func(c *chunk) bool { return c.from(rest) != nil })
		if at < 0 {
			return Loan{}
		}
		c := n.content.ahead[at]
		piece := c.from(rest)
		loan.chunks, loan.Pieces = append(loan.chunks, c), append(loan.Pieces, piece)
		rest.start += int64(len(piece))
	}
	return loan
}

// fetchChunk reports false if the parts can't be fetched now.
func (e *Engine) fetchChunk(n *node, file objects.File, owner *stream, parts []span) bool {
	c := &chunk{span: parts[0].union(parts[len(parts)-1]), parts: parts, owner: owner, usedAt: time.Now(), refs: 2}
	if !slices.ContainsFunc(parts, func(part span) bool { return e.findAhead(n, part).chunks == nil }) {
		return true // another stream has them
	}
	for _, part := range parts {
		c.unread += part.len()
	}
	if !e.ahead.fits(max(c.unread, minChunkWeight)) || n.edits.writing(c.span) || n.edits.failed() {
		return false
	}
	c.buf = buffer.Get(int(c.unread))
	c.before = c.behind(n.content.ahead, file.Map)
	n.content.ahead = append(n.content.ahead, c)
	e.ahead.used += c.weight()
	// Whatever changes these bytes drops the chunk.
	file.Steady = true
	e.background(func() {
		if before := c.before; before != nil {
			e.await(&before.arrived, func() bool { return before.ready || c.before == nil })
			c.before = nil
		}
		var err error
		if !c.dropped {
			e.unlocked(func() { _, err = e.objects.Read(e.life, file, c.segments, c.end) })
		}
		if err != nil {
			// A reader that needs these bytes asks for them itself, and gets the error.
			e.dropChunks(n, func(other *chunk) bool { return other == c })
		}
		c.ready = true
		c.arrived.fire()
		e.unref(c)
	})
	return true
}

// behind returns the chunk that must arrive before c is asked for, if any. Requests
// to one server share its link, so more than two would only delay the first.
func (c *chunk) behind(ahead []*chunk, pattern striping.Map) *chunk {
	start := c.start - max(2*stripe(pattern), minInFlight)
	for _, other := range ahead {
		if other.owner == c.owner && other.start == start {
			return other
		}
	}
	return nil
}

// release ends the chunk's wait for the one before, whose server may be away.
func (c *chunk) release() {
	if c.before != nil {
		c.before.arrived.fire()
		c.before = nil
	}
}

func (c *chunk) segments(yield func(split.Segment) bool) {
	rest := c.buf.Bytes
	for _, part := range c.parts {
		if !yield(split.Segment{Offset: part.start, Buf: rest[:part.len()]}) {
			return
		}
		rest = rest[part.len():]
	}
}

func (e *Engine) unref(c *chunk) {
	if c.refs--; c.refs == 0 {
		e.ahead.used -= c.weight()
		c.buf.Free()
	}
}

func (e *Engine) dropChunks(n *node, unwanted func(*chunk) bool) {
	if n.content == nil {
		return
	}
	n.content.ahead = slices.DeleteFunc(n.content.ahead, func(c *chunk) bool {
		if c.dropped = unwanted(c); c.dropped {
			c.release()
			e.unref(c)
		}
		return c.dropped
	})
}

// dropAhead drops what was read ahead of a span that is about to change.
func (e *Engine) dropAhead(n *node, changed span) {
	e.dropChunks(n, func(c *chunk) bool { return c.overlaps(changed) })
}

func (e *Engine) dropUnusedAhead(n *node, now time.Time) {
	e.dropChunks(n, func(c *chunk) bool { return c.ready && now.Sub(c.usedAt) > aheadLife })
}
