package store

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/span"
)

// Inspect returns the first offset of an object that is lost, or missing below the
// end that ref names, or -1 if there is none. For an object that can't be read at all
// that is 0. Like a read, it applies ref's cuts and finishes the recovery from a power
// cut. Beyond that it reads only the page that holds verify, unless that is negative.
func (s *Store) Inspect(ref *wire.Object, verify int64) (int64, error) {
	var damage span.Set
	err := s.view(Request{Object: ref}, span.Runs(span.All()), func(o *object) error {
		damage = o.lost.Missing(o.Length, ref.End).Within(span.All())
		if verify < 0 || verify >= o.Length {
			return nil
		}
		for _, bad := range o.contents().badBlocks(span.Of(verify, verify+1).Widen(pageSize).Intersect(span.Of(0, o.Length))) {
			damage = damage.Add(bad)
		}
		return nil
	})
	switch {
	case wire.CodeOf(err) == wire.Code(syscall.EIO):
		return 0, nil
	case err != nil || len(damage) == 0:
		return -1, err
	}
	return damage[0].Lo, nil
}
