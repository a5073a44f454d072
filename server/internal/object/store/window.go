package store

import (
	"iter"
	"sync"

	"github.com/pfs/pfs/internal/wire"
)

// maxGap is how many unwanted blocks a read covers to save a system call.
const maxGap = 4

// everything holds every byte of every object.
var everything = span{0, wire.MaxFileSize}

// extent returns the smallest span that holds a run.
func extent(r *wire.Run) span {
	if r.Count == 0 || r.Length == 0 {
		return span{}
	}
	last := r.Offset + (r.Count-1)*r.Stride
	return span{min(r.Offset, last), max(r.Offset, last) + r.Length}
}

// reachOf returns the offset after the last byte of any run.
func reachOf(runs []*wire.Run) (reach int64) {
	for _, r := range runs {
		reach = max(reach, extent(r).hi)
	}
	return reach
}

// pieces yields the pieces of runs, in order.
func pieces(runs []*wire.Run) iter.Seq[span] {
	return func(yield func(span) bool) {
		for _, r := range runs {
			for i := range r.Count {
				if off := r.Offset + i*r.Stride; !yield(span{off, off + r.Length}) {
					return
				}
			}
		}
	}
}

// A window is consecutive pieces of a request that lie in one page. They share
// their disk reads, and one update of their entries.
type window struct {
	pieces []span
	// bounds holds the pieces, and payload is their bytes in order.
	bounds  span
	payload []byte
}

var windowPool = sync.Pool{New: func() any { return new(window) }}

// eachWindow calls visit for the windows of runs, leaving out bytes at or past
// limit. It returns how much of payload they cover.
func eachWindow(runs []*wire.Run, limit int64, payload []byte, visit func(*window) error) (int, error) {
	w := windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.pieces = w.pieces[:0]
	var start, end int64
	flush := func() error {
		if len(w.pieces) == 0 {
			return nil
		}
		w.payload = payload[start:end]
		err := visit(w)
		w.pieces, w.payload, start = w.pieces[:0], nil, end
		return err
	}
	for rest := range pieces(runs) {
		for rest.hi = min(rest.hi, limit); !rest.empty(); {
			part := span{rest.lo, min(rest.hi, roundDown(rest.lo, pageSize)+pageSize)}
			if part.lo/pageSize != w.bounds.lo/pageSize {
				if err := flush(); err != nil {
					return 0, err
				}
			}
			w.add(part)
			end += part.len()
			rest.lo = part.hi
		}
	}
	return int(end), flush()
}

func (w *window) add(s span) {
	n := len(w.pieces)
	if n == 0 {
		w.bounds = s
	}
	w.bounds = span{min(w.bounds.lo, s.lo), max(w.bounds.hi, s.hi)}
	if n > 0 && w.pieces[n-1].hi == s.lo {
		w.pieces[n-1].hi = s.hi
	} else {
		w.pieces = append(w.pieces, s)
	}
}

// blockSet is a set of the blocks of one page.
type blockSet [pageBlocks]bool

// touched returns the blocks that hold any byte of the pieces.
func (w *window) touched() (set blockSet) {
	for _, s := range w.pieces {
		for i, last := slot(s.lo), slot(s.hi-1); i <= last; i++ {
			set[i] = true
		}
	}
	return set
}

// edges returns the blocks that some piece covers only in part.
func (w *window) edges() (set blockSet) {
	for _, s := range w.pieces {
		if s.lo%blockSize != 0 {
			set[slot(s.lo)] = true
		}
		if s.hi%blockSize != 0 {
			set[slot(s.hi)] = true
		}
	}
	return set
}

// stretches yields the spans within blocks that cover the set, bridging gaps of
// up to gap blocks.
func (set *blockSet) stretches(blocks span, gap int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		var s span
		for off := blocks.lo; off < blocks.hi; off += blockSize {
			if !set[slot(off)] {
				continue
			}
			if s.empty() {
				s.lo = off
			} else if off-s.hi > gap*blockSize {
				if !yield(s) {
					return
				}
				s.lo = off
			}
			s.hi = off + blockSize
		}
		if !s.empty() {
			yield(s)
		}
	}
}

// image is a copy of some consecutive blocks.
type image struct {
	span
	bytes []byte
}

// at returns the bytes of s that the image has.
func (m image) at(s span) []byte { return m.bytes[s.lo-m.lo : min(s.hi, m.hi)-m.lo] }

func (m image) block(off int64) []byte { return m.at(span{off, off + blockSize}) }
