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
		if r.Guessed && !o.interrupted {
			// Guesses are looked for only in objects that have this mark.
			o.interrupted = true
			if err := o.syncHeader(); err != nil {
				return err
			}
		}
		err := o.keepingHeader(func() error {
			_, err := eachWindow(runs, everything.hi, payload, func(w *window) error { return o.writeWindow(r, w) })
			return err
		})
		if err != nil {
			return err
		}
		return o.heal(r, runs)
	})
}

func (o *object) writeWindow(r Request, w *window) error {
	blocks := w.bounds.widen(blockSize)
	// The image starts with what must be kept of partly written blocks.
	m := image{w.bounds, w.payload}
	var edges blockSet
	if len(w.pieces) > 1 || w.bounds != blocks {
		scratch := buffer.Get(int(blocks.len()))
		defer scratch.Free()
		m = image{blocks, scratch.Bytes}
		edges = w.edges()
		if err := o.fetchEdges(r, w, m, &edges); err != nil {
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
	guessed := o.keptBy(w, old.guessed)
	if r.Guessed {
		for s := range touched.stretches(blocks, 0) {
			guessed = guessed.add(s)
		}
	}
	if err := o.announce(blocks, sums[slot(blocks.lo):slot(blocks.hi-1)+1], guessed); err != nil {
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

// fetchEdges reads the blocks that a write covers only in part. It gives up one that the
// disk can't read if the write needs nothing of it, or if another copy has the rest.
// It empties edges if it has not read the blocks between them.
func (o *object) fetchEdges(r Request, w *window, m image, edges *blockSet) error {
	discard := func(off int64) error { return o.discard(off, m.block(off)) }
	if err := o.fetch(m, edges, discard); !isDamage(err) {
		return err
	}
	// Unreadable sums are no reason to give up data.
	if _, err := o.page(m.lo); err != nil {
		return err
	}
	for off := m.lo; off < m.hi; off += blockSize {
		block := span{off, off + blockSize}
		err := o.fetch(image{block, m.at(block)}, edges, discard)
		if isDamage(err) && (r.Mending || r.Joining || len(o.keptBy(w, spans{block})) == 0) {
			err = discard(off)
		}
		if err != nil {
			return err
		}
	}
	*edges = blockSet{}
	return nil
}

// keptBy returns those of some blocks in which a write leaves old bytes that are not lost.
func (o *object) keptBy(w *window, blocks spans) (kept spans) {
	if len(blocks) == 0 {
		return nil
	}
	left := blocks.within(span{0, o.length}).minus(o.lost)
	for _, s := range w.pieces {
		left = left.remove(s)
	}
	for _, s := range left {
		kept = kept.add(s.widen(blockSize))
	}
	return kept
}

// writeBlock stores a changed copy of the block at off, and leaves the length alone.
func (o *object) writeBlock(off int64, block []byte) error {
	whole := span{off, off + blockSize}
	p, err := o.page(off)
	if err != nil {
		return err
	}
	if err := o.announce(whole, []uint32{blocksum.Of(block)}, p.guessed.within(whole)); err != nil {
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
	p, err := o.page(m.lo)
	if err != nil {
		return err
	}
	if err = o.data.ReadAt(m.bytes, m.lo); err != nil && !isDamage(err) {
		return err
	}
	// Every later request carries a cut, so a bad sector must not hold one up.
	if err != nil || !blocksum.Matches(m.bytes, p.sums[slot(m.lo)]) {
		return o.discard(m.lo, m.bytes)
	}
	if blocksum.IsZero(m.at(s)) {
		return nil
	}
	clear(m.at(s))
	return o.writeBlock(m.lo, m.bytes)
}
