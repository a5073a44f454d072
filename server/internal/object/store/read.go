package store

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// Stat returns an object's state. One that does not exist is empty.
func (s *Store) Stat(r Request) (state *wire.ObjectState, err error) {
	err = s.view(r, nil, func(o *object) error {
		state = o.state()
		return nil
	})
	return state, err
}

// Read copies the bytes of the runs to out, which has room for them all, and
// returns their number. It leaves out those at or past the object's length.
func (s *Store) Read(r Request, runs []*wire.Run, out []byte) (n int, state *wire.ObjectState, err error) {
	err = s.view(r, runs, func(o *object) (err error) {
		if err := o.contents().checkReadable(r, runs); err != nil {
			return err
		}
		n, err = o.files.Read(runs, o.Length, out, func(off int64) error { return s.volume.Damaged(o.key, "wrong checksum", off) })
		state = o.state()
		return err
	})
	return n, state, err
}

// view calls read on the object, whose runs are verified meanwhile. It
// shares the object with other readers, unless something has to be done first.
func (s *Store) view(r Request, runs []*wire.Run, read func(*object) error) error {
	o := s.objects.Acquire(format.KeyOf(r.Object))
	defer s.objects.Release(o)
	o.mu.RLock()
	if o.loaded && !o.deleted && (r.AsItIs || o.Generation == r.Object.Generation) && !anyOverlap(o.Unverified, runs) {
		defer o.mu.RUnlock()
		if err := s.Err(); err != nil {
			return err
		}
		return read(o)
	}
	o.mu.RUnlock()

	alone := s.lock(o.key)
	defer alone.unlock()
	if err := alone.prepare(r, runs); err != nil {
		return err
	}
	return read(alone)
}

func anyOverlap(set span.Set, runs []*wire.Run) bool {
	return len(set) > 0 && slices.ContainsFunc(runs, func(r *wire.Run) bool { return set.Overlaps(span.Extent(r)) })
}
