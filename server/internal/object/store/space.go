package store

import (
	"errors"

	"github.com/pfs/pfs/internal/wire"
)

// Space punches a hole in n bytes from off, then reserves disk for them, as
// asked. The object keeps its length, unless the hole heals lost bytes past it.
func (s *Store) Space(r Request, off, n int64, punch, reserve bool) (*wire.ObjectState, error) {
	return s.update(r, nil, func(o *object) error {
		if n == 0 {
			return nil
		}
		if punch {
			if err := o.punch(r, span{off, off + n}); err != nil {
				return err
			}
		}
		if reserve {
			return o.reserve(span{off, off + n})
		}
		return nil
	})
}

func runsOf(s span) []*wire.Run { return []*wire.Run{{Offset: s.lo, Length: s.len(), Count: 1}} }

func (o *object) punch(r Request, s span) error {
	if gap := s.intersect(span{o.length, r.Object.End}); !gap.empty() {
		if err := o.fillGap(r, gap); err != nil {
			return err
		}
	}
	if !o.exists() {
		return nil
	}
	size, _, err := o.data.Stat()
	if err != nil {
		return err
	}
	if err := o.resolve(s); err != nil {
		return err
	}
	stored := s.intersect(span{0, roundUp(size, blockSize)})
	if s.hi >= o.length {
		stored.hi = roundUp(stored.hi, blockSize) // the rest of that block is zeros
	}
	if !stored.empty() {
		if err := o.keepingHeader(func() error { return o.clear(stored) }); err != nil {
			return err
		}
	}
	return o.heal(r, runsOf(s))
}

// fillGap grows the object to hold gap, bytes that it should have had, as a hole.
func (o *object) fillGap(r Request, gap span) error {
	if err := o.create(); err != nil {
		return err
	}
	if err := o.keepGap(r, runsOf(gap), gap.hi); err != nil {
		return err
	}
	if _, err := o.extendData(gap.hi); err != nil {
		return err
	}
	o.length = gap.hi
	return o.writeHeader()
}

// extendData makes the data file at least that long, and returns its old size.
func (o *object) extendData(size int64) (int64, error) {
	o.touch()
	old, _, err := o.data.Stat()
	if err != nil || old >= size {
		return old, err
	}
	return old, o.data.Truncate(size)
}

// clear zeroes s, and frees its whole blocks.
func (o *object) clear(s span) error {
	whole := span{roundUp(s.lo, blockSize), roundDown(s.hi, blockSize)}
	edges := []span{{s.lo, whole.lo}, {whole.hi, s.hi}}
	if whole.lo > whole.hi {
		edges = []span{s}
	}
	for _, edge := range edges {
		if edge.lo < o.length {
			if err := o.zero(edge); err != nil {
				return err
			}
		}
	}
	if whole.empty() {
		return nil
	}
	o.touch()
	o.allocated = true
	if err := eachPage(whole.intersect(span{0, roundUp(o.length, blockSize)}), o.nextEntry, o.punchBlocks); err != nil {
		return err
	}
	return o.data.Punch(whole.lo, whole.len())
}

// punchBlocks turns some blocks of one page into holes.
func (o *object) punchBlocks(blocks span) error {
	p, err := o.page(blocks.lo)
	if err != nil {
		return err
	}
	// Entries that are holes already may have no disk, and a full one has none to give.
	var written blockSet
	for i, sum := range p.sums {
		written[i] = sum != hole || p.guesses(roundDown(blocks.lo, pageSize)+int64(i)*blockSize)
	}
	var holes [pageBlocks]uint32
	for s := range written.stretches(blocks, 0) {
		if err := o.announce(s, holes[:s.len()/blockSize], nil); err != nil {
			return err
		}
		if err := o.data.Punch(s.lo, s.len()); err != nil {
			return err
		}
	}
	return nil
}

// reserve makes the data file cover s, because some filesystems can't punch
// disk that is reserved past a file's size.
func (o *object) reserve(s span) error {
	if err := o.create(); err != nil {
		return err
	}
	old, err := o.extendData(s.hi)
	if err != nil {
		return err
	}
	o.allocated = true
	if err = o.data.Reserve(s.lo, s.len()); err == nil {
		err = o.sums.Reserve(entryOffset(s.lo), sumsSize(s.hi)-entryOffset(s.lo))
	}
	if err != nil {
		return errors.Join(err, o.data.Truncate(old))
	}
	return nil
}
