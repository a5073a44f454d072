package store

import (
	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
)

// Write stores payload, the bytes of the runs in order. Where pieces overlap,
// the later wins. A write that fails may have stored some of its blocks.
func (s *Store) Write(r Request, runs []*wire.Run, payload []byte) (*wire.ObjectState, error) {
	return s.update(r, runs, func(o *object) error {
		if len(payload) == 0 {
			return nil
		}
		if err := o.create(); err != nil {
			return err
		}
		if err := o.keepSparse(r, runs); err != nil {
			return err
		}
		if err := o.keepGap(r, runs, r.Object.End); err != nil {
			return err
		}
		err := o.keepingHeader(func() error {
			_, err := eachWindow(runs, everything.hi, payload, o.writeWindow)
			return err
		})
		if err != nil {
			return err
		}
		return o.heal(r, runs)
	})
}

func (o *object) writeWindow(w *window) error {
	blocks := w.bounds.widen(blockSize)
	// The image starts with what must be kept of partly written blocks.
	m := image{w.bounds, w.payload}
	var edges blockSet
	if len(w.pieces) > 1 || w.bounds != blocks {
		scratch := buffer.Get(int(blocks.len()))
		defer scratch.Free()
		m = image{blocks, scratch.Bytes}
		edges = w.edges()
		err := o.fetch(m, &edges, func(off int64) error { return o.discard(off, m.block(off)) })
		if err != nil {
			return err
		}
		in := w.payload
		for _, s := range w.pieces {
			in = in[copy(m.at(s), in):]
		}
	}

	old, err := o.page(blocks.lo)
	if err != nil {
		return err
	}
	sums, touched := old.sums, w.touched()
	for off := blocks.lo; off < blocks.hi; off += blockSize {
		if touched[slot(off)] {
			sums[slot(off)] = blocksum.Of(m.block(off))
		}
	}
	if err := o.announce(blocks, sums[slot(blocks.lo):slot(blocks.hi-1)+1], o.keptGuesses(old.guessed, w)); err != nil {
		return err
	}
	// A block between two that were fetched came with them. Writing it back as it
	// is costs less than a system call, and no crash can change it.
	for i := slot(blocks.lo) + 1; i < slot(blocks.hi-1); i++ {
		touched[i] = touched[i] || edges[i-1] && edges[i+1] && sums[i] != hole
	}
	for s := range touched.stretches(blocks, 0) {
		s = s.intersect(w.bounds)
		if err := o.data.WriteAt(m.at(s), s.lo); err != nil {
			return err
		}
		o.wrote(s)
	}
	o.length = max(o.length, w.bounds.hi)
	return nil
}

// writeBlock stores a changed copy of the block at off, and leaves the length alone.
func (o *object) writeBlock(off int64, block []byte) error {
	whole := span{off, off + blockSize}
	if err := o.announce(whole, []uint32{blocksum.Of(block)}, spans{whole}); err != nil {
		return err
	}
	return o.data.WriteAt(block, off)
}

// zero clears s, which lies within one block, and leaves the length alone.
func (o *object) zero(s span) error {
	if s.empty() {
		return nil
	}
	m := image{s.widen(blockSize), make([]byte, blockSize)}
	if err := o.data.ReadAt(m.bytes, m.lo); err != nil {
		return err
	}
	p, err := o.page(m.lo)
	if err != nil {
		return err
	}
	if !blocksum.Matches(m.bytes, p.sums[slot(m.lo)]) {
		return o.discard(m.lo, m.bytes)
	}
	if blocksum.IsZero(m.at(s)) {
		return nil
	}
	clear(m.at(s))
	return o.writeBlock(m.lo, m.bytes)
}
