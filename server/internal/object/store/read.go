package store

import (
	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
)

// Stat returns an object's state. One that does not exist is empty.
func (s *Store) Stat(r Request) (state *wire.ObjectState, err error) {
	err = s.view(r, nil, func(o *object) error {
		state = o.state()
		return nil
	})
	return state, err
}

// Read copies the bytes of the runs to out, which has room for them all, and
// returns their number. It leaves out those at or past the object's length.
func (s *Store) Read(r Request, runs []*wire.Run, out []byte) (n int, state *wire.ObjectState, err error) {
	err = s.view(r, runs, func(o *object) (err error) {
		if err := o.checkReadable(r, runs); err != nil {
			return err
		}
		n, err = eachWindow(runs, o.length, out, o.readWindow)
		state = o.state()
		return err
	})
	return n, state, err
}

// checkReadable fails if the runs have bytes that the request must not be given, whatever the disk holds.
func (o *object) checkReadable(r Request, runs []*wire.Run) error {
	if err := o.checkLost(runs, r.Object.End); err != nil || !r.Proven {
		return err
	}
	return o.checkProven(runs)
}

func (o *object) readWindow(w *window) error {
	touched, blocks := w.touched(), w.bounds.widen(blockSize)
	refuse := func(off int64) error { return o.damaged("wrong checksum", off) }
	if len(w.pieces) == 1 && w.bounds == blocks.intersect(span{0, o.length}) {
		return o.fetch(image{w.bounds, w.payload}, &touched, refuse)
	}
	scratch := buffer.Get(int(blocks.len()))
	defer scratch.Free()
	m := image{blocks, scratch.Bytes}
	if err := o.fetch(m, &touched, refuse); err != nil {
		return err
	}
	out := w.payload
	for _, s := range w.pieces {
		out = out[copy(out, m.at(s)):]
	}
	return nil
}

// fetch reads the wanted blocks of m, and calls bad for each that fails its sum.
// It may overwrite the other blocks.
func (o *object) fetch(m image, wanted *blockSet, bad func(off int64) error) error {
	for s := range wanted.stretches(m.span, maxGap) {
		b := m.at(s)
		stored := min(int64(len(b)), max(0, o.length-s.lo))
		clear(b[stored:])
		if stored == 0 {
			continue
		}
		if err := o.data.ReadAt(b[:stored], s.lo); err != nil {
			return err
		}
		p, err := o.page(s.lo)
		if err != nil {
			return err
		}
		for off := s.lo; off < s.lo+stored; off += blockSize {
			if wanted[slot(off)] && !blocksum.Matches(m.block(off), p.sums[slot(off)]) {
				if err := bad(off); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
