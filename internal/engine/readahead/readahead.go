// Package readahead fetches the parts of a file that a reader is about to ask for. It
// finds sequential and strided streams among the reads of an open file, and keeps what
// it has fetched for them in chunks, within a bound on memory.
//
// It knows nothing of leases or writes. Its user must Drop whatever may change.
package readahead

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/striping"
)

const (
	// chunkLife is how long a chunk waits to be read.
	chunkLife = 5 * time.Second
	// minChunkWeight bounds the number of chunks, since each read searches them all.
	minChunkWeight = 128 << 10
	// MinInFlight is what a stream may ask for at once, however few its servers.
	MinInFlight = 16 * ChunkSize
)

// A Source is the file that is read ahead.
type Source interface {
	// Fetch fills the segments, which all lie below end. It is called without the mutex.
	Fetch(file objects.File, segments iter.Seq[split.Segment], end int64) error
	// Unsettled reports whether the servers may lack a write to the span, so that it
	// must not be fetched now.
	Unsettled(extent.Span) bool
}

// A Pool is the memory that all files have for read-ahead. used is the weight of the
// chunks that anything still refers to. The monitor's mutex guards it.
type Pool struct {
	mon         *monitor.Monitor
	used, limit int64
}

// NewPool returns a pool of limit bytes.
func NewPool(mon *monitor.Monitor, limit int64) *Pool { return &Pool{mon: mon, limit: limit} }

// Used returns the bytes in use.
func (p *Pool) Used() int64 { return p.used }

func (p *Pool) fits(n int64) bool { return p.used == 0 || p.used+n <= p.limit }

// window returns how many bytes in flight keep all of a file's servers busy.
func (p *Pool) window(pattern striping.Map) int64 { return min(4*stripe(pattern), p.limit*3/4) }

// stripe returns how many bytes give each of a file's servers at least a chunk.
func stripe(pattern striping.Map) int64 {
	return int64(pattern.Objects()) * max(pattern.Unit(), ChunkSize)
}

// A Cache is the chunks of one file. None of them has been dropped, so each has the
// file's present bytes or is about to. The monitor's mutex guards it.
type Cache struct {
	pool   *Pool
	source Source
	chunks []*chunk
}

// NewCache returns an empty cache of a file.
func (p *Pool) NewCache(source Source) Cache { return Cache{pool: p, source: source} }

// Read notes a read that lies within a file of that size, fetches what its stream will
// need, and serves the read if it can. If not, the result is not Shared.
func (a *Cache) Read(ctx context.Context, streams *Streams, file objects.File, read extent.Span, size int64) (Buffers, error) {
	reader, forgotten := streams.follow(read)
	a.drop(func(c *chunk) bool { return c.owner == forgotten || c.owner == reader && c.End <= reader.passed() })
	reader.plan(a.pool.window(file.Map), size, func(parts []extent.Span) bool { return a.fetch(file, reader, parts) })

	found := a.find(read)
	if len(found.chunks) == 0 {
		return Buffers{}, nil
	}
	for _, c := range found.chunks {
		c.refs++
		c.stopQueueing()
	}
	var err error
	for _, c := range found.chunks {
		for !c.ready && err == nil {
			err = a.pool.mon.Wait(ctx, &c.arrived)
		}
	}
	if err != nil || slices.ContainsFunc(found.chunks, func(c *chunk) bool { return c.dropped }) {
		found.ReleaseLocked()
		return Buffers{}, err
	}
	for i, c := range found.chunks {
		c.usedAt, c.unread = time.Now(), c.unread-int64(len(found.Pieces[i]))
	}
	a.drop(func(c *chunk) bool { return c.unread <= 0 })
	return found, nil
}

// find returns the chunks that cover a span, if any do, without holding them.
func (a *Cache) find(rest extent.Span) Buffers {
	found := Buffers{pool: a.pool}
	for rest.Len() > 0 {
		at := slices.IndexFunc(a.chunks, func(c *chunk) bool { return c.from(rest) != nil })
		if at < 0 {
			return Buffers{}
		}
		c := a.chunks[at]
		piece := c.from(rest)
		found.chunks, found.Pieces = append(found.chunks, c), append(found.Pieces, piece)
		rest.Start += int64(len(piece))
	}
	return found
}

// fetch starts to read a chunk. It reports false if the parts can't be fetched now.
func (a *Cache) fetch(file objects.File, owner *stream, parts []extent.Span) bool {
	c := &chunk{Span: parts[0].Union(parts[len(parts)-1]), parts: parts, owner: owner, usedAt: time.Now(), refs: 2}
	if !slices.ContainsFunc(parts, func(part extent.Span) bool { return a.find(part).chunks == nil }) {
		return true // another stream has them
	}
	for _, part := range parts {
		c.unread += part.Len()
	}
	if !a.pool.fits(max(c.unread, minChunkWeight)) || a.source.Unsettled(c.Span) {
		return false
	}
	c.buf = buffer.Get(int(c.unread))
	c.before = c.behind(a.chunks, file.Map)
	a.chunks = append(a.chunks, c)
	a.pool.used += c.weight()
	// Whatever changes these bytes drops the chunk.
	file.Steady = true
	a.pool.mon.Background(func() {
		mon := a.pool.mon
		if before := c.before; before != nil {
			mon.Await(&before.arrived, func() bool { return before.ready || c.before == nil })
			c.before = nil
		}
		var err error
		if !c.dropped {
			mon.Unlocked(func() { err = a.source.Fetch(file, c.segments, c.End) })
		}
		if err != nil {
			// A reader that needs these bytes asks for them itself, and gets the error.
			a.drop(func(other *chunk) bool { return other == c })
		}
		c.ready = true
		c.arrived.Fire()
		a.pool.unref(c)
	})
	return true
}

func (a *Cache) drop(unwanted func(*chunk) bool) {
	a.chunks = slices.DeleteFunc(a.chunks, func(c *chunk) bool {
		if c.dropped = unwanted(c); c.dropped {
			c.stopQueueing()
			a.pool.unref(c)
		}
		return c.dropped
	})
}

// Drop forgets what was read ahead of a span that is about to change.
func (a *Cache) Drop(changed extent.Span) { a.drop(func(c *chunk) bool { return c.Overlaps(changed) }) }

// Expire drops the chunks that no reader has come for.
func (a *Cache) Expire(now time.Time) {
	a.drop(func(c *chunk) bool { return c.ready && now.Sub(c.usedAt) > chunkLife })
}
