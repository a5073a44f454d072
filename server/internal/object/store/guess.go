package store

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// AcceptGuesses makes the guessed sums of the page that holds off count as proven. It
// is for a primary that has found no better copy of those blocks. The next sync makes it durable.
func (s *Store) AcceptGuesses(ref *wire.Object, off int64) error {
	o := s.lock(format.KeyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if err := o.load(); err != nil || off >= o.Length {
		return err
	}
	return o.mutate(func() error {
		p, err := o.files.Page(off, o.Length)
		if err != nil {
			return err
		}
		for _, blocks := range slices.Clone(p.Guessed) {
			o.touch()
			if err := o.files.RewriteEntries(blocks, func(_ int64, sum, _ uint32) (uint32, bool, error) { return sum, false, nil }); err != nil {
				return err
			}
		}
		return nil
	})
}
