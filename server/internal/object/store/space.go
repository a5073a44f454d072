package store

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
)

// Space punches a hole in n bytes from off, then reserves disk for them, as
// asked. The object keeps its length, unless the hole replaces lost bytes past it.
func (s *Store) Space(r Request, off, n int64, punch, reserve bool) (*wire.ObjectState, error) {
	return s.update(r, nil, func(c change) error {
		if n == 0 {
			return nil
		}
		if punch {
			if err := c.punch(span.Of(off, off+n)); err != nil {
				return err
			}
		}
		if reserve {
			return c.o.reserve(span.Of(off, off+n))
		}
		return nil
	})
}

func (c change) punch(s span.Span) error {
	o := c.o
	if gap := s.Intersect(span.Of(o.Length, c.Object.End)); !gap.Empty() {
		if err := c.fillGap(gap); err != nil {
			return err
		}
	}
	if !o.exists() {
		return nil
	}
	size, _, err := o.files.Data.Stat()
	if err != nil {
		return err
	}
	if err := o.verifyZones(s); err != nil {
		return err
	}
	stored := s.Intersect(span.Of(0, span.RoundUp(size, blockSize)))
	if s.Hi >= o.Length {
		stored.Hi = span.RoundUp(stored.Hi, blockSize) // the rest of that block is zeros
	}
	if !stored.Empty() {
		if err := c.keepingHeader(func() error { return c.clear(stored) }); err != nil {
			return err
		}
	}
	return c.clearLost(span.Runs(s))
}

// fillGap grows the object to hold gap, bytes that it should have had, as a hole.
func (c change) fillGap(gap span.Span) error {
	o := c.o
	if err := o.create(); err != nil {
		return err
	}
	if err := c.keepGap(span.Runs(gap), gap.Hi); err != nil {
		return err
	}
	if _, err := o.extendData(gap.Hi); err != nil {
		return err
	}
	o.Length = gap.Hi
	return o.writeHeader()
}

// clear zeroes s, and frees its whole blocks.
func (c change) clear(s span.Span) error {
	o := c.o
	whole := span.Of(span.RoundUp(s.Lo, blockSize), span.RoundDown(s.Hi, blockSize))
	edges := []span.Span{span.Of(s.Lo, whole.Lo), span.Of(whole.Hi, s.Hi)}
	if whole.Lo > whole.Hi {
		edges = []span.Span{s}
	}
	for _, edge := range edges {
		if edge.Lo < o.Length {
			if err := o.zero(edge); err != nil {
				return err
			}
		}
	}
	if whole.Empty() {
		return nil
	}
	o.touch()
	o.allocated = true
	if err := blockfile.EachPage(whole.Intersect(span.Of(0, span.RoundUp(o.Length, blockSize))), o.files.NextEntry, c.punchBlocks); err != nil {
		return err
	}
	return o.files.Data.Punch(whole.Lo, whole.Len())
}

// punchBlocks turns some blocks of one page into holes.
func (c change) punchBlocks(blocks span.Span) error {
	o := c.o
	p, err := o.files.Page(blocks.Lo, o.Length)
	if err != nil {
		return err
	}
	// Entries that are holes already may have no disk, and a full one has none to give.
	var written blockfile.BlockSet
	for i, sum := range p.Sums {
		written[i] = sum != hole || p.Guesses(span.RoundDown(blocks.Lo, pageSize)+int64(i)*blockSize)
	}
	var holes [format.PageBlocks]uint32
	for s := range written.Stretches(blocks, 0) {
		if err := o.announce(s, holes[:s.Len()/blockSize], nil); err != nil {
			return err
		}
		if err := o.files.Data.Punch(s.Lo, s.Len()); err != nil {
			return err
		}
	}
	return nil
}
