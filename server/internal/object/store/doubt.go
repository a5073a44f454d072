package store

import (
	"slices"

	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
)

func (o *object) doubts(runs []*wire.Run) bool {
	return len(o.doubtful) > 0 && slices.ContainsFunc(runs, func(r *wire.Run) bool { return o.doubtful.overlaps(extent(r)) })
}

// resolve gives the blocks of the doubtful zones around s the sums of what they hold.
func (o *object) resolve(s span) error {
	if !o.doubtful.overlaps(s) {
		return nil
	}
	// The hole that follows takes no work, and would otherwise take syncs for each zone.
	zones := s.widen(zoneSize)
	next, err := o.nextEntryOrData(zones.hi)
	if err != nil {
		return err
	}
	zones.hi = max(zones.hi, roundDown(next, zoneSize))
	for _, blocks := range o.doubtful.within(zones.intersect(span{0, roundUp(o.length, blockSize)})) {
		if err := eachPage(blocks, o.nextEntryOrData, o.acceptBlocks); err != nil {
			return err
		}
	}
	if err := o.flush(); err != nil {
		return err
	}
	// A full header can't split a range, so the shorter side is resolved too.
	rest := slices.Clone(o.doubtful).remove(zones)
	if len(rest) > maxHeaderSpans {
		around := o.doubtful[o.doubtful.after(zones.lo)]
		if zones.lo-around.lo < around.hi-zones.hi {
			return o.resolve(span{around.lo, zones.hi})
		}
		return o.resolve(span{zones.lo, around.hi})
	}
	o.doubtful = rest
	return o.syncHeader()
}

// acceptBlocks resolves some blocks of one page.
func (o *object) acceptBlocks(blocks span) error {
	// Once they have been read, some filesystems count reserved blocks as data.
	stored, err := o.dataIn(blocks)
	if err != nil {
		return err
	}
	scratch := buffer.Get(int(blocks.len()))
	defer scratch.Free()
	m := image{blocks, scratch.Bytes}
	if err := o.data.ReadAt(m.bytes, m.lo); err != nil {
		return err
	}
	// The losses must be durable before the entries that show them are settled.
	var lost spans
	entries, err := o.readEntries(blocks)
	if err != nil {
		return err
	}
	for off := blocks.lo; off < blocks.hi; off, entries = off+blockSize, entries[entrySize:] {
		sum, previous := decodeEntry(entries)
		block := span{off, min(off+blockSize, o.length)}
		// A settled entry over a hole is what a punch leaves, but an unsettled one shows a write.
		written := sum != previous && !isGuess(sum, previous)
		wasHole := previous == hole || written && previous != sumOfZeros && !stored.overlaps(block)
		if wasHole && !blocksum.Matches(m.block(off), sum) {
			lost = lost.add(block)
		}
	}
	if err := o.lose(lost); err != nil {
		return err
	}
	return o.rewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
		switch block, guessed := m.block(off), isGuess(sum, previous); {
		case blocksum.Matches(block, sum):
			return sum, guessed, nil
		case !guessed && blocksum.Matches(block, previous):
			return previous, false, nil
		default:
			return blocksum.Of(block), true, nil
		}
	})
}

// dataIn returns the parts of s that are not holes of the data file.
func (o *object) dataIn(s span) (stored spans, _ error) {
	for !s.empty() {
		start, err := o.data.NextData(s.lo)
		if err != nil || start >= s.hi {
			return stored, err
		}
		if s.lo, err = o.data.NextHole(start); err != nil {
			return nil, err
		}
		stored = append(stored, span{start, min(s.lo, s.hi)})
	}
	return stored, nil
}
