package client

import (
	"context"
	"math"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/layout/datatype"
)

// A Request pairs a pattern in a file with a pattern in memory, as in PVFS2. The
// nth data byte of one goes with the nth of the other.
type Request struct {
	// File is the pattern in the file. It is tiled as often as needed. The zero
	// Type stands for contiguous bytes.
	File datatype.Type
	// Disp is the offset in the file of the first tile's origin.
	Disp int64
	// Offset is the number of data bytes of the tiled pattern to skip. It is a
	// position in the file only if the pattern has no gaps.
	Offset int64

	// Buf is the memory that is read into or written from.
	Buf []byte
	// Mem is the pattern in Buf, with its origin at Buf[0]. It is not tiled: its
	// size is the number of bytes to move. The zero Type stands for all of Buf.
	Mem datatype.Type
}

// ReadRequest is [File.ReadList] for the segments that r describes. The request
// is never expanded into a list.
func (f *File) ReadRequest(ctx context.Context, r Request) (int, error) {
	return f.h.transfer(ctx, reading, r)
}

// WriteRequest is [File.WriteList] for the segments that r describes. The request
// is never expanded into a list.
func (f *File) WriteRequest(ctx context.Context, r Request) (int, error) {
	return f.h.transfer(ctx, writing, r)
}

// size returns the number of bytes to move.
func (r Request) size() int64 {
	if r.Mem.IsZero() {
		return int64(len(r.Buf))
	}
	return r.Mem.Size()
}

func (r Request) plan() (p plan, err error) {
	if err := checkOffset("displacement", r.Disp); err != nil {
		return p, err
	}
	if err := checkOffset("offset", r.Offset); err != nil {
		return p, err
	}
	size := r.size()
	if size == 0 {
		return p, nil
	}
	if size > math.MaxInt {
		return p, errTooLong
	}
	r.File, r.Mem = orBytes(r.File), orBytes(r.Mem)
	lo, hi, err := r.Mem.Span(0, size)
	if err != nil {
		return p, invalid("the memory type: %v", err)
	}
	if lo < 0 || hi > int64(len(r.Buf)) {
		return p, invalid("the memory type covers bytes %d to %d, but the buffer has %d", lo, hi, len(r.Buf))
	}
	if p.Start, p.End, err = r.fileSpan(size); err != nil {
		return p, err
	}
	p.bytes = int(size)
	p.Segments = func(yield func(split.Segment) bool) { r.walk(size, yield) }
	return p, nil
}

func orBytes(t datatype.Type) datatype.Type {
	if t.IsZero() {
		return datatype.Byte
	}
	return t
}

// fileSpan returns the range of the file that holds the request's first n bytes.
func (r Request) fileSpan(n int64) (start, end int64, err error) {
	lo, hi, err := r.File.Span(r.Offset, n)
	switch {
	case err != nil:
		return 0, 0, invalid("the file type: %v", err)
	case lo < -r.Disp:
		return 0, 0, invalid("the file type reaches byte %d, before the start of the file", r.Disp+lo)
	case hi > math.MaxInt64-r.Disp:
		return 0, 0, invalid("the file type leaves the range of offsets")
	}
	return r.Disp + lo, r.Disp + hi, nil
}

// walk yields the segments of a request that plan has checked.
func (r Request) walk(size int64, yield func(split.Segment) bool) {
	// Walk can't fail here, since it refuses only the patterns that Span has refused.
	file, _ := r.File.Walk(r.Offset, size)
	mem, _ := r.Mem.Walk(0, size)
	for at, length := range mem.Blocks() {
		for buf := r.Buf[at : at+length]; len(buf) > 0; {
			disp, n := file.Next(int64(len(buf)))
			if !yield(split.Segment{Offset: r.Disp + disp, Buf: buf[:n]}) {
				return
			}
			buf = buf[n:]
		}
	}
}
