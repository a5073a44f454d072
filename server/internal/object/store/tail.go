package store

import (
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// largeGap is more than one writer's messages to an object can overtake each other by.
	largeGap = 16 << 20
	// safeFileSize is a size that every filesystem allows.
	safeFileSize = 1 << 40
)

// tail returns the blocks that hold bytes past the synced length.
func (h *header) tail() span { return span{h.synced, h.length}.widen(blockSize) }

// fingerprint is a block's share of a header's tail sum. A hole has none.
func fingerprint(off int64, sum uint32) uint64 {
	if sum == hole {
		return 0
	}
	x := (uint64(off/blockSize)*0x9e3779b97f4a7c15 ^ uint64(sum)) * 0xbf58476d1ce4e5b9
	return (x ^ x>>32) * 0x94d049bb133111eb
}

// setSynced moves the start of the tail, in memory.
func (o *object) setSynced(length int64) {
	o.synced, o.tailSum = length, 0
	if o.sparseEnd <= length {
		o.sparseEnd = 0
	}
	// After an error the sum is wrong, and so proves nothing.
	err := eachPage(o.tail(), o.nextEntry, func(blocks span) error {
		p, err := o.page(blocks.lo)
		for off := blocks.lo; off < blocks.hi && err == nil; off += blockSize {
			o.tailSum += fingerprint(off, p.sums[slot(off)])
		}
		return err
	})
	if err != nil {
		o.tailSum = noTailSum
	}
}

// keepingHeader makes a change, and then writes the header if the tail is another.
func (o *object) keepingHeader(change func() error) error {
	length, sum := o.length, o.tailSum
	if err := change(); err != nil || o.length == length && (o.tailSum == sum || o.length == o.synced) {
		return err
	}
	return o.writeHeader()
}

// keepSparse sees to it that a power cut will leave a hole, and not lost bytes, in
// a gap that the runs leave and that is known to be one.
func (o *object) keepSparse(r Request, runs []*wire.Run) error {
	end, err := o.sparseEndFor(r.Object, runs)
	if err != nil || max(end, o.sparseEnd) <= o.length {
		return err
	}
	if err := o.loseGap(r, spans{}.add(span{o.length, r.Object.End})); err != nil || end <= o.sparseEnd {
		return err
	}
	o.touch()
	o.sparseEnd = end
	if err := o.syncHeader(); err != nil || !o.unnamed {
		return err
	}
	return o.store.syncDir(groupDir(o.key.group))
}

// sparseEndFor returns how far the object should count as sparse, or 0.
func (o *object) sparseEndFor(ref *wire.Object, runs []*wire.Run) (int64, error) {
	end := max(o.length, ref.End)
	gap := firstGap(runs, end)
	switch {
	case gap.empty():
		return 0, nil
	case gap.lo < ref.Size && min(ref.Size, reachOf(runs)) <= o.sparseEnd:
		return 0, nil
	case gap.lo < ref.Size:
		return o.firstPossible(ref.Size, min(ref.Size, gap.hi+safeFileSize), min(ref.Size, gap.hi))
	case o.length > o.synced || o.sparseEnd > 0 || gap.lo > end:
		// The gap of a busy object is more likely that of a write which is on its way.
		return 0, nil
	case gap.len() >= largeGap:
		return o.firstPossible(gap.hi)
	}
	reserved, _, err := o.data.Stat()
	if gap.hi > reserved {
		return 0, err
	}
	return gap.hi, err
}

// firstPossible returns the first of the sizes that the filesystem allows a file, or 0.
// Recovery could not extend the data file to any other.
func (o *object) firstPossible(sizes ...int64) (int64, error) {
	for _, size := range sizes {
		if size <= safeFileSize {
			return size, nil
		}
		if size > wire.MaxFileSize {
			continue
		}
		switch old, err := o.extendData(size); {
		case err == nil:
			return size, o.data.Truncate(old)
		case !errors.Is(err, syscall.EFBIG):
			return 0, err
		}
	}
	return 0, nil
}

// firstGap returns the first bytes from end that the runs pass over.
func firstGap(runs []*wire.Run, end int64) span {
	if reachOf(runs) <= end {
		return span{}
	}
	for s := range pieces(runs) {
		if s.empty() {
			continue
		}
		if s.lo > end {
			return span{end, s.lo}
		}
		end = max(end, s.hi)
	}
	return span{}
}
