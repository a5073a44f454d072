// Package split merges the segments of a request, and splits them into messages
// for each object. It does no I/O.
package split

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/pfs/pfs/striping"
)

// A Segment pairs a range of a file with the memory that it is read into or
// written from.
type Segment struct {
	Offset int64
	Buf    []byte
}

// Limits bound one message. All must be positive.
type Limits struct {
	Bytes int // of payload
	Runs  int
	// Pieces bounds the summed counts of the runs. It also bounds the pieces that
	// wait to be merged, over all objects, and so the memory that a split takes.
	Pieces int
}

// Read calls emit with the messages that read the segments, and stops at
// its first error. Bytes that overlapping segments share are mostly asked for
// once, and [Message.Finish] copies them.
//
// The segments may come in any order and number. An object's pieces are gathered
// until they fill a message, and those gathered together are sorted and merged.
// The piece that a segment has in one stripe unit is never split over two
// messages, unless it is longer than limits.Bytes.
func Read(m striping.Map, segments iter.Seq[Segment], limits Limits, emit func(Message) error) error {
	return split(m, segments, limits, emit, false)
}

// Write is like [Read], for writing. Where segments overlap the
// later wins, provided that messages whose spans overlap are applied in the
// order in which they were emitted.
func Write(m striping.Map, segments iter.Seq[Segment], limits Limits, emit func(Message) error) error {
	return split(m, segments, limits, emit, true)
}

// A piece is the part of a segment that lies in one stripe unit.
type piece struct {
	off int64 // in the object
	buf []byte
	seq int // its place in the batch, as it came
}

func (p piece) end() int64 { return p.off + int64(len(p.buf)) }

// A batch holds the pieces that wait for an object's next message.
type batch struct {
	pieces []piece
	bytes  int
}

type splitter struct {
	striping.Map
	limits  Limits
	emit    func(Message) error
	write   bool
	batches []batch // by object
	waiting int     // pieces, over all batches
	err     error   // what stopped the stream
}

// spareSplitters saves a small request most of its allocations. Their batches
// are empty, and refer to no caller's memory.
var spareSplitters = sync.Pool{New: func() any { return new(splitter) }}

// sparePieces is the most room that an empty batch keeps.
const sparePieces = 4 << 10

func split(m striping.Map, segments iter.Seq[Segment], limits Limits, emit func(Message) error, write bool) error {
	s := spareSplitters.Get().(*splitter)
	batches := slices.Grow(s.batches[:0], m.Objects())[:m.Objects()]
	*s = splitter{Map: m, limits: limits, emit: emit, write: write, batches: batches}
	if segments(s.take); s.err != nil {
		return s.err
	}
	if err := s.flushAll(); err != nil {
		return err
	}
	*s = splitter{batches: batches}
	spareSplitters.Put(s)
	return nil
}

// take is the body of a loop over the segments, which as a range statement would
// cost three more allocations.
func (s *splitter) take(segment Segment) bool {
	if s.err == nil {
		s.err = s.add(segment)
	}
	return s.err == nil
}

func (s *splitter) add(segment Segment) error {
	off, buf := segment.Offset, segment.Buf
	if off < 0 || off > math.MaxInt64-int64(len(buf)) {
		return fmt.Errorf("a segment of %d bytes at offset %d lies outside any file", len(buf), off)
	}
	for len(buf) > 0 {
		object, objectOff, rest := s.Locate(off)
		n := int(min(rest, int64(len(buf)), int64(s.limits.Bytes)))
		if err := s.makeRoom(object, n); err != nil {
			return err
		}
		b := &s.batches[object]
		b.pieces = append(b.pieces, piece{off: objectOff, buf: buf[:n], seq: len(b.pieces)})
		b.bytes += n
		s.waiting++
		off, buf = off+int64(n), buf[n:]
	}
	return nil
}

// makeRoom emits what has to go before an object takes a piece of n bytes.
func (s *splitter) makeRoom(object, n int) error {
	switch {
	case s.waiting == s.limits.Pieces:
		return s.flushAll()
	case s.batches[object].bytes > s.limits.Bytes-n:
		return s.flush(object)
	}
	return nil
}

func (s *splitter) flushAll() error {
	for object := range s.batches {
		if err := s.flush(object); err != nil {
			return err
		}
	}
	return nil
}

func (s *splitter) flush(object int) error {
	b := &s.batches[object]
	if len(b.pieces) == 0 {
		return nil
	}
	pieces := b.pieces
	if overlap := sortPieces(pieces); overlap && s.write {
		pieces = keepLatest(pieces)
	}
	for len(pieces) > 0 {
		var message Message
		message, pieces = newMessage(object, pieces, s.limits.Runs)
		if err := s.emit(message); err != nil {
			return err
		}
	}
	s.waiting -= len(b.pieces)
	clear(b.pieces)
	*b = batch{pieces: b.pieces[:0]}
	if cap(b.pieces) > sparePieces {
		b.pieces = nil
	}
	return nil
}
