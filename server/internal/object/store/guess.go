package store

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// isGuess reports whether an entry's sum was worked out from the disk, and not made by a write.
func isGuess(sum, previous uint32) bool { return previous == ^sum }

// settled returns the previous sum of a settled entry.
func settled(sum uint32, guessed bool) uint32 {
	if guessed {
		return ^sum
	}
	return sum
}

// checkProven fails if a piece of the runs lies in a block whose sum is a guess.
func (o *object) checkProven(runs []*wire.Run) error {
	var p *page
	start := int64(-1)
	for s := range pieces(runs) {
		for s.hi = min(s.hi, o.length); !s.empty(); s.lo = start + pageSize {
			if start != roundDown(s.lo, pageSize) {
				var err error
				if p, err = o.page(s.lo); err != nil {
					return err
				}
				start = roundDown(s.lo, pageSize)
			}
			if p.guessed.overlaps(s) {
				return wire.Errorf(syscall.EIO, "%v: the block at offset %d was being written when the power failed", o.key, p.guessed.within(s)[0].lo)
			}
		}
	}
	return nil
}

// AcceptGuesses makes the guessed sums of the page that holds off count as proven. It
// is for a primary that has found no better copy of those blocks. The next sync makes it durable.
func (s *Store) AcceptGuesses(ref *wire.Object, off int64) error {
	o := s.lock(keyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if err := o.load(); err != nil || off >= o.length {
		return err
	}
	return o.mutate(func() error {
		p, err := o.page(off)
		if err != nil {
			return err
		}
		for _, blocks := range slices.Clone(p.guessed) {
			o.touch()
			if err := o.rewriteEntries(blocks, func(_ int64, sum, _ uint32) (uint32, bool, error) { return sum, false, nil }); err != nil {
				return err
			}
		}
		return nil
	})
}
