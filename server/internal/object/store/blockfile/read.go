package blockfile

import (
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/rpc/socket"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// Read copies the bytes of the runs to out, and returns their number. It leaves out those
// at or past the length. At a block that fails its sum it returns the error that bad gives.
func (f *File) Read(runs []*wire.Run, length int64, out []byte, bad func(off int64) error) (int, error) {
	return EachWindow(runs, length, out, func(w *Window) error { return f.readWindow(w, length, bad) })
}

func (f *File) readWindow(w *Window, length int64, bad func(off int64) error) error {
	touched, blocks := w.Touched(), w.Bounds.Widen(format.BlockSize)
	if len(w.Pieces) == 1 && w.Bounds == blocks.Intersect(span.Of(0, length)) {
		return f.Fetch(Image{w.Bounds, w.Payload}, &touched, length, bad)
	}
	scratch := buffer.Get(int(blocks.Len()))
	defer scratch.Free()
	m := Image{blocks, scratch.Bytes}
	if err := f.Fetch(m, &touched, length, bad); err != nil {
		return err
	}
	out := w.Payload
	for _, s := range w.Pieces {
		out = out[copy(out, m.At(s)):]
	}
	return nil
}

// Fetch reads the wanted blocks of m, and calls bad for each that fails its sum.
// It may overwrite the other blocks.
func (f *File) Fetch(m Image, wanted *BlockSet, length int64, bad func(off int64) error) error {
	for s := range wanted.Stretches(m.Span, maxGap) {
		b := m.At(s)
		stored := min(int64(len(b)), max(0, length-s.Lo))
		clear(b[stored:])
		if stored == 0 {
			continue
		}
		if err := f.Data.ReadAt(b[:stored], s.Lo); err != nil {
			return err
		}
		p, err := f.Page(s.Lo, length)
		if err != nil {
			return err
		}
		for off := s.Lo; off < s.Lo+stored; off += format.BlockSize {
			if wanted[Slot(off)] && !blocksum.Matches(m.Block(off), p.Sums[Slot(off)]) {
				if err := bad(off); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// BadBlocks returns the bytes of one page that can't be read or fail their sums.
// It calls wrongSum for each block of the second kind.
func (f *File) BadBlocks(stored span.Span, length int64, wrongSum func(off int64)) (bad span.Set) {
	scratch := buffer.Get(format.PageSize)
	defer scratch.Free()
	var all BlockSet
	for i := range all {
		all[i] = true
	}
	note := func(off int64) error {
		wrongSum(off)
		bad = bad.Add(stored.Intersect(span.Of(off, off+format.BlockSize)))
		return nil
	}
	blocks := stored.Widen(format.BlockSize)
	if f.Fetch(Image{blocks, scratch.Bytes[:blocks.Len()]}, &all, length, note) == nil {
		return bad
	}
	for off := blocks.Lo; off < blocks.Hi; off += format.BlockSize {
		if block := span.Of(off, off+format.BlockSize); f.Fetch(Image{block, scratch.Bytes[:format.BlockSize]}, &all, length, note) != nil {
			bad = bad.Add(stored.Intersect(block))
		}
	}
	return bad
}

// FirstGuess returns an offset of the runs that lies in a block whose sum is a guess, or -1.
func (f *File) FirstGuess(runs []*wire.Run, length int64) (int64, error) {
	var p *Page
	start := int64(-1)
	for s := range span.Pieces(runs) {
		for s.Hi = min(s.Hi, length); !s.Empty(); s.Lo = start + format.PageSize {
			if start != span.RoundDown(s.Lo, format.PageSize) {
				var err error
				if p, err = f.Page(s.Lo, length); err != nil {
					return -1, err
				}
				start = span.RoundDown(s.Lo, format.PageSize)
			}
			if p.Guessed.Overlaps(s) {
				return p.Guessed.Within(s)[0].Lo, nil
			}
		}
	}
	return -1, nil
}

// WholeBlocks returns the runs below the object's length, or nil if they take any
// block in part. The object's last block may be short, if it comes last.
func WholeBlocks(runs []*wire.Run, length int64) (extents []socket.Extent) {
	short := false
	for s := range span.Pieces(runs) {
		if s.Hi = min(s.Hi, length); s.Empty() {
			continue
		}
		if short || s.Lo%format.BlockSize != 0 || s.Hi%format.BlockSize != 0 && s.Hi != length {
			return nil
		}
		short = s.Hi%format.BlockSize != 0
		extents = append(extents, socket.Extent{Offset: s.Lo, Length: s.Len()})
	}
	return extents
}

// SumsOf returns the sums of the blocks that [WholeBlocks] has returned, in order.
func (f *File) SumsOf(extents []socket.Extent, length int64) (sums []uint32, _ error) {
	for _, e := range extents {
		for rest := span.Of(e.Offset, span.RoundUp(e.Offset+e.Length, format.BlockSize)); !rest.Empty(); {
			p, err := f.Page(rest.Lo, length)
			if err != nil {
				return nil, err
			}
			count := min(format.PageBlocks-Slot(rest.Lo), int(rest.Len()/format.BlockSize))
			sums = append(sums, p.Sums[Slot(rest.Lo):][:count]...)
			rest.Lo += int64(count) * format.BlockSize
		}
	}
	return sums, nil
}
