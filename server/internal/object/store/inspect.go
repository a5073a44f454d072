package store

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// Inspect returns the first offset of an object that is lost, or missing below the
// end that ref names, or -1 if there is none. For an object that can't be read at all
// that is 0. Like a read, it applies ref's cuts and finishes the recovery from a power
// cut. Beyond that it reads only the page that holds verify, unless that is negative.
func (s *Store) Inspect(ref *wire.Object, verify int64) (int64, error) {
	var damage spans
	err := s.view(Request{Object: ref}, runsOf(everything), func(o *object) error {
		damage = o.missing(ref.End).within(everything)
		if verify < 0 || verify >= o.length {
			return nil
		}
		for _, bad := range o.badBlocks(span{verify, verify + 1}.widen(pageSize).intersect(span{0, o.length})) {
			damage = damage.add(bad)
		}
		return nil
	})
	switch {
	case wire.CodeOf(err) == wire.Code(syscall.EIO):
		return 0, nil
	case err != nil || len(damage) == 0:
		return -1, err
	}
	return damage[0].lo, nil
}
