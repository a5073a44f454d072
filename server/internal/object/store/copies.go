package store

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// Digest describes the page of an object that starts at off, and applies no cut. It
// fails only if the store has stopped, or is too full to recover the object from a crash.
// An object that can't be read is reported as unknown.
func (s *Store) Digest(ref *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	o := s.lock(format.KeyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return nil, err
	}
	d, err := o.digest(off, verify)
	if watchdog.IsFull(err) {
		// Its bytes are good, so healing must wait for them and not go on without.
		return nil, err
	}
	if err != nil {
		if d = (&wire.Digest{Unknown: err.Error(), BadHeader: o.badHeader}); o.stranded {
			// Reads have taken it for no object, so it is only as long as the metadata says.
			d.BadHeader = &wire.BadHeader{}
		}
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	return d, nil
}

func (o *object) digest(off int64, verify bool) (*wire.Digest, error) {
	o.loaded = o.loaded && o.exists() // only a fresh look may lead to a removal
	if err := o.loadKnown(); err != nil {
		return nil, err
	}
	if !o.exists() {
		o.removeLeftovers()
		return &wire.Digest{}, nil
	}
	whole := span.Of(off, off+pageSize)
	err := o.mutate(func() error { return o.verifyZones(whole) })
	if err != nil {
		return nil, err
	}
	stored := whole.Intersect(span.Of(0, o.Length))
	d := &wire.Digest{
		Exists: true, Generation: o.Generation, Length: o.Length, Used: o.used,
		Lost: o.lost.Lost().Within(stored).Wire(), Interrupted: o.Interrupted,
	}
	if after := o.lost.Lost().Within(span.Of(whole.Hi, wire.MaxFileSize)); len(after) > 0 && after[0].Lo == whole.Hi {
		d.LostUntil = after[0].Hi
	}
	if d.Next, err = o.contents().nextPage(whole.Hi); err != nil || stored.Empty() {
		return d, err
	}
	p, err := o.files.Page(off, o.Length)
	if err != nil {
		return nil, err
	}
	d.Sums, d.Guessed = slices.Clone(p.Sums[:span.RoundUp(stored.Len(), blockSize)/blockSize]), p.Guessed.Within(stored).Wire()
	if verify {
		d.Bad = o.contents().badBlocks(stored).Wire()
	}
	return d, nil
}

// Shape makes an object with ref's generation and a length, and marks bytes as lost.
// What it adds is otherwise a hole. It is for copying from another server: see
// Request.Repairing. It refuses an object that is unknown, which must be quarantined first.
func (s *Store) Shape(ref *wire.Object, length int64, lost []*wire.Span) error {
	o := s.lock(format.KeyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if err := o.loadKnown(); err != nil {
		return err
	}
	return o.mutate(func() error { return o.shape(ref.Generation, length, span.FromWire(lost)) })
}

func (o *object) shape(generation uint64, length int64, lost span.Set) error {
	if !o.exists() {
		o.Generation = generation
	}
	if err := o.create(); err != nil {
		return err
	}
	dataSize, err := o.extendData(length)
	if err != nil {
		return err
	}
	shrinks := length < o.Length
	if shrinks {
		if err := o.cut(length, dataSize); err != nil {
			return err
		}
	}
	if err := o.markLost(lost); err != nil {
		return err
	}
	o.Generation, o.Length, o.SparseEnd = generation, length, min(o.SparseEnd, length)
	if shrinks {
		return o.commit()
	}
	return o.writeHeader()
}
