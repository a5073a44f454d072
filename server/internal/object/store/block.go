package store

import (
	"slices"

	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// announce stores the sums that some blocks of one page are about to have. It must come
// before the change to their data. guessed has those whose new sums are guesses.
func (o *object) announce(blocks span.Span, sums []uint32, guessed span.Set) error {
	if err := o.guard(blocks); err != nil {
		return err
	}
	p, err := o.files.Page(blocks.Lo, o.Length)
	if err != nil {
		return err
	}
	o.touch()
	old := p.Sums[blockfile.Slot(blocks.Lo):][:len(sums)]
	o.allocated = o.allocated || slices.Contains(old, hole)
	for off := max(blocks.Lo, o.Tail().Lo); off < blocks.Hi; off += blockSize {
		i := (off - blocks.Lo) / blockSize
		o.TailSum += format.Fingerprint(off, sums[i]) - format.Fingerprint(off, old[i])
	}
	return o.files.Announce(p, blocks, sums, guessed, o.key.IsLayer())
}

// guard durably records the zones of some blocks as open before they are changed, if they
// hold bytes that were synced or are being synced.
func (o *object) guard(blocks span.Span) error {
	if blocks.Lo >= o.guarded {
		return nil
	}
	zones := blocks.Widen(zoneSize)
	o.active = o.active.Add(zones)
	if o.Open.Contains(zones) {
		return nil
	}
	// The hole that follows has no data that would need verifying, and opening it spares a
	// writer who fills it a sync for each zone.
	next, err := o.files.Data.NextData(zones.Hi)
	if err != nil {
		return err
	}
	zones.Hi = max(zones.Hi, span.RoundDown(min(next, span.RoundUp(o.guarded, zoneSize)), zoneSize))
	o.touch()
	o.Open = o.Open.Add(zones).Coarsen(format.MaxOpenSpans)
	return o.syncHeader()
}

// writeBlock stores a changed copy of the block at off, and leaves the length alone.
func (o *object) writeBlock(off int64, block []byte) error {
	whole := span.Of(off, off+blockSize)
	p, err := o.files.Page(off, o.Length)
	if err != nil {
		return err
	}
	if err := o.announce(whole, []uint32{blocksum.Of(block)}, p.Guessed.Within(whole)); err != nil {
		return err
	}
	return o.files.Data.WriteAt(block, off)
}

// zero clears s, which lies within one block, and leaves the length alone.
func (o *object) zero(s span.Span) error {
	if s.Empty() {
		return nil
	}
	m := blockfile.ImageOf(s.Widen(blockSize), make([]byte, blockSize))
	p, err := o.files.Page(m.Lo, o.Length)
	if err != nil {
		return err
	}
	if err = o.files.Data.ReadAt(m.Bytes, m.Lo); err != nil && !volume.IsDamage(err) {
		return err
	}
	// Every later request carries a cut, so a bad sector must not hold one up.
	if err != nil || !blocksum.Matches(m.Bytes, p.Sums[blockfile.Slot(m.Lo)]) {
		return o.discard(m.Lo, m.Bytes)
	}
	if blocksum.IsZero(m.At(s)) {
		return nil
	}
	clear(m.At(s))
	return o.writeBlock(m.Lo, m.Bytes)
}

// discard gives up on the block at off, which is damaged and about to be changed in part.
// It zeroes the caller's copy and all of the stored block, which also clears a bad sector.
func (o *object) discard(off int64, block []byte) error {
	if err := o.lose(span.Set{span.Of(off, min(off+blockSize, o.Length))}); err != nil {
		return err
	}
	size, _, err := o.files.Data.Stat()
	if err != nil {
		return err
	}
	clear(block)
	if err := o.writeBlock(off, block); err != nil || size >= off+blockSize {
		return err
	}
	// After a power cut, a data file that is longer than its object looks like an unfinished write.
	return o.files.Data.Truncate(size)
}

// extendData makes the data file at least that long, and returns its old size.
func (o *object) extendData(size int64) (int64, error) {
	o.touch()
	return o.files.Extend(size)
}
