package store

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/allocation"
)

// Survey says which disk the runs lack, up to the first piece that lacks any, and whether the object exists.
func (s *Store) Survey(ref *wire.Object, runs []*wire.Run) (survey allocation.Survey, exists bool, err error) {
	err = s.view(Request{Object: ref}, nil, func(o *object) (err error) {
		exists = o.exists()
		for piece := range span.Pieces(runs) {
			if survey, err = allocation.Of(o.files.Data, piece); err != nil || survey.Bytes > 0 {
				break
			}
		}
		return err
	})
	return survey, exists, err
}

// Growth returns the disk that an object takes, and how much filling the runs would add. Blocks
// that have been written or reserved add nothing.
func (s *Store) Growth(r Request, runs []*wire.Run) (used, need int64, err error) {
	blocks := allocation.BlocksOf(runs)
	err = s.view(r, nil, func(o *object) (err error) {
		used = o.used
		need, err = allocation.Growth(o.files.Data, o.Length, blocks)
		return err
	})
	return used, need, err
}

func (o *object) reserve(s span.Span) error {
	if err := o.create(); err != nil {
		return err
	}
	o.touch()
	o.allocated = true
	return allocation.Reserve(&o.files, o.Length, s)
}

// Release undoes the reservation of some blocks. Those that have been written since stay as they are.
func (s *Store) Release(r Request, blocks span.Set) (*wire.ObjectState, error) {
	return s.update(r, nil, func(c change) error { return c.o.release(blocks) })
}

func (o *object) release(blocks span.Set) error {
	if !o.exists() || len(blocks) == 0 {
		return nil
	}
	o.touch()
	o.allocated = true
	return allocation.Release(&o.files, o.Length, blocks)
}

// Reserved lists ranges from off on that have disk but no data, and returns where to go on, or 0.
// Like Digest, it applies no cut.
func (s *Store) Reserved(ref *wire.Object, off int64) (reserved span.Set, next int64, err error) {
	err = s.ifExists(ref, func(o *object) (err error) {
		reserved, next, err = allocation.Reserved(&o.files, o.Length, off)
		return err
	})
	return reserved, next, err
}

// ReserveCopy makes the reservations within a range those of another server's copy, as far as take
// allows the disk that this needs. It applies no cut, and makes no object.
func (s *Store) ReserveCopy(ref *wire.Object, within span.Span, reserved span.Set, take func(bytes int64) error) error {
	return s.ifExists(ref, func(o *object) error {
		release := func(blocks span.Set) error { return o.mutate(func() error { return o.release(blocks) }) }
		if err := allocation.EachExcess(&o.files, o.Length, within, reserved, release); err != nil {
			return err
		}
		for _, part := range reserved {
			survey, err := allocation.Of(o.files.Data, part)
			if err == nil {
				err = take(survey.Bytes)
			}
			if err == nil {
				err = o.mutate(func() error { return o.reserve(part) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// ifExists calls do on an object of any generation, alone.
func (s *Store) ifExists(ref *wire.Object, do func(*object) error) error {
	o := s.lock(format.KeyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if err := o.load(); err != nil || !o.exists() {
		return err
	}
	return do(o)
}
