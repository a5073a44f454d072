package blockfile

import (
	"iter"
	"sync"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// maxGap is how many unwanted blocks a read covers to save a system call.
const maxGap = 4

// A Window is consecutive pieces of a request that lie in one page. They share
// their disk reads, and one update of their entries.
type Window struct {
	Pieces []span.Span
	// Bounds holds the pieces, and Payload is their bytes in order.
	Bounds  span.Span
	Payload []byte
}

var windowPool = sync.Pool{New: func() any { return new(Window) }}

// EachWindow calls visit for the windows of runs, leaving out bytes at or past
// limit. It returns how much of payload they cover.
func EachWindow(runs []*wire.Run, limit int64, payload []byte, visit func(*Window) error) (int, error) {
	w := windowPool.Get().(*Window)
	defer windowPool.Put(w)
	w.Pieces = w.Pieces[:0]
	var start, end int64
	flush := func() error {
		if len(w.Pieces) == 0 {
			return nil
		}
		w.Payload = payload[start:end]
		err := visit(w)
		w.Pieces, w.Payload, start = w.Pieces[:0], nil, end
		return err
	}
	for rest := range span.Pieces(runs) {
		for rest.Hi = min(rest.Hi, limit); !rest.Empty(); {
			part := span.Of(rest.Lo, min(rest.Hi, span.RoundDown(rest.Lo, format.PageSize)+format.PageSize))
			if part.Lo/format.PageSize != w.Bounds.Lo/format.PageSize {
				if err := flush(); err != nil {
					return 0, err
				}
			}
			w.add(part)
			end += part.Len()
			rest.Lo = part.Hi
		}
	}
	return int(end), flush()
}

func (w *Window) add(s span.Span) {
	n := len(w.Pieces)
	if n == 0 {
		w.Bounds = s
	}
	w.Bounds = span.Of(min(w.Bounds.Lo, s.Lo), max(w.Bounds.Hi, s.Hi))
	if n > 0 && w.Pieces[n-1].Hi == s.Lo {
		w.Pieces[n-1].Hi = s.Hi
	} else {
		w.Pieces = append(w.Pieces, s)
	}
}

// A BlockSet is a set of the blocks of one page.
type BlockSet [format.PageBlocks]bool

// Touched returns the blocks that hold any byte of the pieces.
func (w *Window) Touched() (set BlockSet) {
	for _, s := range w.Pieces {
		for i, last := Slot(s.Lo), Slot(s.Hi-1); i <= last; i++ {
			set[i] = true
		}
	}
	return set
}

// Edges returns the blocks that some piece covers only in part.
func (w *Window) Edges() (set BlockSet) {
	for _, s := range w.Pieces {
		if s.Lo%format.BlockSize != 0 {
			set[Slot(s.Lo)] = true
		}
		if s.Hi%format.BlockSize != 0 {
			set[Slot(s.Hi)] = true
		}
	}
	return set
}

// Stretches yields the spans within blocks that cover the set, bridging gaps of
// up to gap blocks.
func (set *BlockSet) Stretches(blocks span.Span, gap int64) iter.Seq[span.Span] {
	return func(yield func(span.Span) bool) {
		var s span.Span
		for off := blocks.Lo; off < blocks.Hi; off += format.BlockSize {
			if !set[Slot(off)] {
				continue
			}
			if s.Empty() {
				s.Lo = off
			} else if off-s.Hi > gap*format.BlockSize {
				if !yield(s) {
					return
				}
				s.Lo = off
			}
			s.Hi = off + format.BlockSize
		}
		if !s.Empty() {
			yield(s)
		}
	}
}

// An Image is a copy of some consecutive blocks.
type Image struct {
	span.Span
	Bytes []byte
}

// At returns the bytes of s that the image has.
func (m Image) At(s span.Span) []byte { return m.Bytes[s.Lo-m.Lo : min(s.Hi, m.Hi)-m.Lo] }

// Block returns the bytes that the image has of the block at off.
func (m Image) Block(off int64) []byte { return m.At(span.Of(off, off+format.BlockSize)) }

// ImageOf returns the image whose bytes are those of s.
func ImageOf(s span.Span, bytes []byte) Image { return Image{s, bytes} }

// Part returns the image of s, which shares its bytes with m.
func (m Image) Part(s span.Span) Image { return Image{s, m.At(s)} }

// Slot returns the index in its page of the block at off.
func Slot(off int64) int { return int(off % format.PageSize / format.BlockSize) }

// EachPage calls visit for the part of blocks in each page, skipping those that
// next shows to be empty. next returns the first offset of interest from a given one.
func EachPage(blocks span.Span, next func(int64) (int64, error), visit func(span.Span) error) error {
	for !blocks.Empty() {
		at, err := next(blocks.Lo)
		if err != nil || at >= blocks.Hi {
			return err
		}
		part := blocks.Intersect(span.Of(at, at+1).Widen(format.PageSize))
		if err := visit(part); err != nil {
			return err
		}
		blocks.Lo = part.Hi
	}
	return nil
}
