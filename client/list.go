package client

import (
	"context"
	"math"

	"github.com/pfs/pfs/internal/objects/split"
)

// A Segment pairs the bytes of a file from Offset on with the memory that they
// are read into or written from.
type Segment struct {
	Offset int64
	Buf    []byte
}

// ReadList fills the segments, which may come in any order, be empty or overlap
// in the file. Those that touch are read as one. Holes read as zeros, and nothing
// is read ahead. As in MPI, the buffers must not overlap in memory: if they do,
// what the call puts in them is undefined.
//
// It returns the number of bytes that lie before the end of the file. If that is
// not all of them the error wraps an [*EOFError], and the buffers are untouched
// from the end of the file on.
func (f *File) ReadList(ctx context.Context, segments []Segment) (int, error) {
	return f.h.transfer(ctx, reading, list(segments))
}

// WriteList writes the segments, which may come in any order, be empty or
// overlap: the later then wins. It returns the sum of their lengths, or 0 and an
// error. It is an error on a file opened with O_APPEND.
func (f *File) WriteList(ctx context.Context, segments []Segment) (int, error) {
	return f.h.transfer(ctx, writing, list(segments))
}

type list []Segment

func (l list) plan() (plan, error) {
	var p plan
	for i, s := range l {
		if s.Offset < 0 || s.Offset > math.MaxInt64-int64(len(s.Buf)) {
			return p, invalid("segment %d, of %d bytes at %d, leaves the range of offsets", i, len(s.Buf), s.Offset)
		}
		if len(s.Buf) == 0 {
			continue
		}
		if len(s.Buf) > math.MaxInt-p.bytes {
			return p, errTooLong
		}
		if p.bytes == 0 {
			p.Start = s.Offset
		}
		p.Start, p.End = min(p.Start, s.Offset), max(p.End, s.Offset+int64(len(s.Buf)))
		p.bytes += len(s.Buf)
	}
	p.Segments = func(yield func(split.Segment) bool) {
		for _, s := range l {
			if len(s.Buf) > 0 && !yield(split.Segment(s)) {
				return
			}
		}
	}
	return p, nil
}
