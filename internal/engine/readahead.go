package engine

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/striping"
)

const (
	chunkSize = 1 << 20
	// A stream may skip ahead by streamGap, as a rank does over its neighbours'
	// records, and step back by streamSlack, as the kernel's parallel reads do.
	streamGap   = chunkSize
	streamSlack = 4 * chunkSize
	// aheadLife is how long a chunk waits to be read.
	aheadLife = 5 * time.Second
)

// A chunk is an aligned part of a file that was read before it was asked for.
type chunk struct {
	buf     *buffer.Buffer
	owner   *File
	usedAt  time.Time
	unread  int
	refs    int // the fetch, readers, and the file while the chunk is good
	ready   bool
	dropped bool
	arrived signal
}

// A stream follows the reads of one open file.
type stream struct {
	end    int64 // of the furthest read
	run    int64 // bytes covered since the reads last jumped
	reads  int
	next   int64 // the first chunk not asked for
	behind int64 // the first chunk not dropped
}

// follow notes a read, and returns how far past it to read ahead.
func (s *stream) follow(read span, window int64) int64 {
	if read.start < s.end-streamSlack || read.start > s.end+streamGap || read.start == 0 && s.end > streamSlack {
		*s = stream{end: read.start, next: read.start / chunkSize, behind: read.start / chunkSize}
	}
	if read.end <= s.end {
		return 0
	}
	s.run, s.end = s.run+read.end-s.end, read.end
	// A few reads that happen to be close are not worth megabytes.
	if s.reads++; s.reads < 2 || s.reads < 8 && s.run < chunkSize/2 {
		return 0
	}
	return min(4*s.run, window)
}

// window returns how many bytes in flight keep all of a file's servers busy.
func window(pattern striping.Map, b budget) int64 {
	return min(4*int64(pattern.Objects())*max(pattern.Unit(), chunkSize), b.limit*3/4)
}

// readAhead fetches what a stream will need, and serves the read if it has it.
func (f *File) readAhead(ctx context.Context, s *session, p []byte, off int64) (size int64, ok bool, err error) {
	e, n := f.e, f.n
	file, err := n.objectFile(s)
	size = n.size()
	read := span{off, min(off+int64(len(p)), size)}
	if err != nil || read.start >= read.end {
		return size, false, err
	}
	if ahead := f.stream.follow(read, window(file.Map, e.ahead)); ahead > 0 {
		f.fetchAhead(file, span{read.end, min(read.end+ahead, size)})
	}

	var held [5]*chunk
	chunks := held[:0]
	for index := read.start / chunkSize; index*chunkSize < read.end; index++ {
		c := n.content.ahead[index]
		if c == nil || index*chunkSize+int64(len(c.buf.Bytes)) < min(read.end, (index+1)*chunkSize) {
			return size, false, nil
		}
		chunks = append(chunks, c)
	}
	for _, c := range chunks {
		c.refs++
		defer e.unref(c)
	}
	for _, c := range chunks {
		for !c.ready {
			if err := e.wait(ctx, &c.arrived); err != nil {
				return size, false, err
			}
		}
	}
	for _, c := range chunks {
		if c.dropped {
			return size, false, nil
		}
	}
	e.unlocked(func() {
		rest, skip := p[:read.end-read.start], read.start%chunkSize
		for _, c := range chunks {
			rest, skip = rest[copy(rest, c.buf.Bytes[skip:]):], 0
		}
	})
	e.noteRead(n, chunks, read)
	return size, true, nil
}

// noteRead drops the chunks that have now been read whole.
func (e *Engine) noteRead(n *node, chunks []*chunk, read span) {
	now := time.Now()
	for i, c := range chunks {
		index := read.start/chunkSize + int64(i)
		c.usedAt = now
		c.unread -= int(min(read.end, (index+1)*chunkSize) - max(read.start, index*chunkSize))
		if c.unread <= 0 && !c.dropped {
			e.dropChunk(n, index)
		}
	}
}

func (f *File) fetchAhead(file objects.File, want span) {
	e, n, s := f.e, f.n, &f.stream
	for ; s.behind < (s.end-streamSlack)/chunkSize; s.behind++ {
		if c := n.content.ahead[s.behind]; c != nil && c.owner == f {
			e.dropChunk(n, s.behind)
		}
	}
	size := n.size()
	for s.next = max(s.next, want.start/chunkSize); max(s.next*chunkSize, want.start) < want.end; s.next++ {
		part := span{s.next * chunkSize, min((s.next+1)*chunkSize, size)}
		if !e.ahead.fits(chunkSize) || n.edits.writing(part) || n.edits.failed() {
			return
		}
		if n.content.ahead[s.next] == nil {
			f.fetchChunk(file, s.next, part)
		}
	}
}

func (f *File) fetchChunk(file objects.File, index int64, part span) {
	e, n := f.e, f.n
	length := int(part.end - part.start)
	c := &chunk{buf: buffer.Get(length), owner: f, usedAt: time.Now(), unread: length, refs: 2}
	if n.content.ahead == nil {
		n.content.ahead = map[int64]*chunk{}
	}
	n.content.ahead[index] = c
	e.ahead.used += chunkSize
	e.background(func() {
		var err error
		e.unlocked(func() { _, err = e.objects.Read(e.life, file, contiguous(c.buf.Bytes, part.start).Segments, part.end) })
		// A reader that needs these bytes asks for them itself, and gets the error.
		if err != nil && !c.dropped {
			e.dropChunk(n, index)
		}
		c.ready = true
		c.arrived.fire()
		e.unref(c)
	})
}

func (e *Engine) unref(c *chunk) {
	if c.refs--; c.refs == 0 {
		c.buf.Free()
		e.ahead.used -= chunkSize
	}
}

func (e *Engine) dropChunk(n *node, index int64) {
	c := n.content.ahead[index]
	delete(n.content.ahead, index)
	c.dropped = true
	e.unref(c)
}

// dropAhead drops what was read ahead of a span that is about to change.
func (e *Engine) dropAhead(n *node, changed span) {
	if n.content == nil {
		return
	}
	for index := range n.content.ahead {
		if changed.overlaps(span{index * chunkSize, (index + 1) * chunkSize}) {
			e.dropChunk(n, index)
		}
	}
}

func (e *Engine) dropUnusedAhead(n *node, now time.Time) {
	if n.content == nil {
		return
	}
	for index, c := range n.content.ahead {
		if c.ready && now.Sub(c.usedAt) > aheadLife {
			e.dropChunk(n, index)
		}
	}
}
