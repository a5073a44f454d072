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
	zones := s.widen(zoneSize)
	next := func(off int64) (int64, error) {
		entry, err := o.nextEntry(off)
		if err != nil {
			return 0, err
		}
		data, err := o.data.NextData(off)
		return min(entry, data), err
	}
	for _, blocks := range o.doubtful.within(zones.intersect(span{0, roundUp(o.length, blockSize)})) {
		if err := eachPage(blocks, next, o.acceptBlocks); err != nil {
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
	scratch := buffer.Get(int(blocks.len()))
	defer scratch.Free()
	m := image{blocks, scratch.Bytes}
	if err := o.data.ReadAt(m.bytes, m.lo); err != nil {
		return err
	}
	// The losses must be durable before the entries that show them are settled.
	var lost spans
	entries := make([]byte, blocks.len()/blockSize*entrySize)
	if err := o.sums.ReadAt(entries, entryOffset(blocks.lo)); err != nil {
		return err
	}
	for off := blocks.lo; off < blocks.hi; off, entries = off+blockSize, entries[entrySize:] {
		if sum, previous := decodeEntry(entries); previous == hole && sum != hole && !blocksum.Matches(m.block(off), sum) {
			lost = lost.add(span{off, min(off+blockSize, o.length)})
		}
	}
	if err := o.lose(lost); err != nil {
		return err
	}
	return o.rewriteEntries(blocks, func(off int64, sum, _ uint32) (uint32, error) {
		if blocksum.Matches(m.block(off), sum) {
			return sum, nil
		}
		return blocksum.Of(m.block(off)), nil
	})
}
