package lists

import (
	"encoding/binary"
	"math"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/objects/split"
)

// A run is count pieces of a file, each of which begins a stride after the one before it.
type run struct {
	offset, stride int64
	length, count  int64
}

func decodeRun(b []byte) run {
	order := binary.NativeEndian
	return run{int64(order.Uint64(b)), int64(order.Uint64(b[8:])), int64(order.Uint32(b[16:])), int64(order.Uint32(b[20:]))}
}

// valid reports whether the run has pieces, and all lie within the range of offsets.
func (r run) valid() bool {
	room := math.MaxInt64 - r.length
	if r.length == 0 || r.length > maxBytes || r.count == 0 || r.count > maxPieces || r.offset < 0 || r.offset > room {
		return false
	}
	steps := r.count - 1
	return steps == 0 || r.stride >= -r.offset/steps && r.stride <= (room-r.offset)/steps
}

// listOf pairs valid runs with their packed bytes. It fails unless they cover those exactly, in no
// more pieces than were announced.
func listOf(runs []run, packed []byte, announced int64) (engine.List, error) {
	list := engine.List{Start: math.MaxInt64}
	var bytes, pieces int64
	for _, r := range runs {
		last := r.offset + r.stride*(r.count-1)
		list.Start, list.End = min(list.Start, r.offset, last), max(list.End, r.offset+r.length, last+r.length)
		bytes, pieces = bytes+r.length*r.count, pieces+r.count
	}
	if bytes != int64(len(packed)) || pieces > announced {
		return list, errMalformed
	}
	list.Segments = func(yield func(split.Segment) bool) {
		rest := packed
		for _, r := range runs {
			for i := range r.count {
				if !yield(split.Segment{Offset: r.offset + i*r.stride, Buf: rest[:r.length]}) {
					return
				}
				rest = rest[r.length:]
			}
		}
	}
	return list, nil
}

// packBelow closes the gaps that a read has left in its packed bytes, where pieces lie past the
// end of the file. The gaps hold old data of any file, so they must not reach the caller.
func packBelow(list engine.List, packed []byte, size int64) []byte {
	if list.End <= size {
		return packed
	}
	n := 0
	for s := range list.Segments {
		n += copy(packed[n:], s.Buf[:max(0, min(int64(len(s.Buf)), size-s.Offset))])
	}
	return packed[:n]
}
