package store

import (
	"slices"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/disk"
)

// page holds the sums of the blocks of one page. The disk is never behind it.
type page struct {
	sums [pageBlocks]uint32
	// guessed has the blocks whose sums no write made.
	guessed spans
}

func (p *page) guesses(off int64) bool {
	return len(p.guessed) > 0 && p.guessed.overlaps(span{off, off + 1})
}

type pageKey struct {
	owner uint64
	start int64
}

// slot returns the index in its page of the block at off.
func slot(off int64) int { return int(off % pageSize / blockSize) }

// page returns the sums of the page that holds off. Readers may call it.
func (o *object) page(off int64) (*page, error) {
	k := pageKey{o.pageOwner, roundDown(off, pageSize)}
	if p, ok := o.store.pages.Get(k); ok {
		return p, nil
	}
	p := new(page)
	if blocks := min(pageBlocks, (roundUp(o.length, blockSize)-k.start)/blockSize); blocks > 0 {
		entries := buffer.Get(int(blocks) * entrySize)
		defer entries.Free()
		if err := o.sums.ReadAt(entries.Bytes, entryOffset(k.start)); err != nil {
			return nil, err
		}
		for i := range blocks {
			sum, previous := decodeEntry(entries.Bytes[i*entrySize:])
			if p.sums[i] = sum; isGuess(sum, previous) {
				p.guessed = p.guessed.add(span{k.start + i*blockSize, k.start + (i+1)*blockSize})
			}
		}
	}
	o.store.pages.Add(k, p)
	return p, nil
}

// forgetPages drops the cached sums.
func (o *object) forgetPages() { o.pageOwner = o.store.pageOwners.Add(1) }

// announce stores the sums that some blocks of one page are about to have. It
// must come before the change to their data. guessed has those whose new sums are guesses.
func (o *object) announce(blocks span, sums []uint32, guessed spans) error {
	if err := o.guard(blocks); err != nil {
		return err
	}
	p, err := o.page(blocks.lo)
	if err != nil {
		return err
	}
	old := p.sums[slot(blocks.lo):][:len(sums)]
	entries := buffer.Get(len(sums) * entrySize)
	defer entries.Free()
	b := entries.Bytes[:0]
	for i, sum := range sums {
		previous := old[i]
		if off := blocks.lo + int64(i)*blockSize; p.guesses(off) || len(guessed) > 0 && guessed.overlaps(span{off, off + 1}) {
			previous = ^sum // as the previous sum, a guess could come to pass for a write's
		}
		b = appendEntry(b, sum, previous)
	}
	o.touch()
	if err := o.sums.WriteAt(b, entryOffset(blocks.lo)); err != nil {
		return err
	}
	o.allocated = o.allocated || slices.Contains(old, hole)
	for off := max(blocks.lo, o.tail().lo); off < blocks.hi; off += blockSize {
		i := (off - blocks.lo) / blockSize
		o.tailSum += fingerprint(off, sums[i]) - fingerprint(off, old[i])
	}
	copy(old, sums)
	if len(p.guessed)+len(guessed) > 0 {
		p.guessed = p.guessed.minus(spans{blocks}).plus(guessed.within(blocks))
	}

	start := roundDown(blocks.lo, pageSize)
	if earlier, ok := o.unsettled[start]; ok {
		blocks = span{min(blocks.lo, earlier.lo), max(blocks.hi, earlier.hi)}
	} else if o.unsettled == nil {
		o.unsettled = map[int64]span{}
	}
	o.unsettled[start] = blocks
	return nil
}

// guard makes sure that a power cut will find blocks open, if they hold bytes
// that were synced or are being synced.
func (o *object) guard(blocks span) error {
	if blocks.lo >= o.guarded {
		return nil
	}
	zones := blocks.widen(zoneSize)
	o.active = o.active.add(zones)
	if o.open.contains(zones) {
		return nil
	}
	// The hole that follows has no data to put in doubt, and opening it spares a
	// writer who fills it a sync for each zone.
	next, err := o.data.NextData(zones.hi)
	if err != nil {
		return err
	}
	zones.hi = max(zones.hi, roundDown(min(next, roundUp(o.guarded, zoneSize)), zoneSize))
	o.touch()
	o.open = o.open.add(zones).coarsen(maxOpenSpans)
	return o.syncHeader()
}

// settle makes the stored entries forget their previous sums.
func (o *object) settle() error {
	entries := buffer.Get(pageBlocks * entrySize)
	defer entries.Free()
	for _, blocks := range o.unsettled {
		p, err := o.page(blocks.lo)
		if err != nil {
			return err
		}
		b := entries.Bytes[:0]
		for off := blocks.lo; off < blocks.hi; off += blockSize {
			sum := p.sums[slot(off)]
			b = appendEntry(b, sum, settled(sum, p.guesses(off)))
		}
		if err := o.sums.WriteAt(b, entryOffset(blocks.lo)); err != nil {
			return err
		}
	}
	o.unsettled = nil
	return nil
}

// eachPage calls visit for the part of blocks in each page, skipping those that
// next shows to be empty. next returns the first offset of interest from a given one.
func eachPage(blocks span, next func(int64) (int64, error), visit func(span) error) error {
	for !blocks.empty() {
		at, err := next(blocks.lo)
		if err != nil || at >= blocks.hi {
			return err
		}
		part := blocks.intersect(span{at, at + 1}.widen(pageSize))
		if err := visit(part); err != nil {
			return err
		}
		blocks.lo = part.hi
	}
	return nil
}

// nextEntry returns the first block from the one at off that may have an entry,
// or an offset past every object.
func (o *object) nextEntry(off int64) (int64, error) { return nextEntry(o.sums, off) }

func (o *object) nextEntryOrData(off int64) (int64, error) {
	entry, err := o.nextEntry(off)
	if err != nil {
		return 0, err
	}
	data, err := o.data.NextData(off)
	return min(entry, data), err
}

func nextEntry(sums disk.File, off int64) (int64, error) {
	at, err := sums.NextData(entryOffset(off))
	return (min(at, sumsSize(everything.hi)) - disk.Sector) / entrySize * blockSize, err
}
