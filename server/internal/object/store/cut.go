package store

import (
	"errors"
	"math"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// advance brings the object to the generation of ref, by way of the smallest
// cut that it missed.
func (o *object) advance(ref *wire.Object) error {
	if o.generation >= ref.Generation {
		return nil
	}
	if !o.exists() {
		o.generation = ref.Generation
		return nil
	}
	size := int64(math.MaxInt64)
	for _, c := range ref.Cuts {
		if c.Generation > o.generation && c.Generation <= ref.Generation {
			size = min(size, c.Size)
		}
	}
	dataSize, _, err := o.data.Stat()
	if err != nil {
		return err
	}
	o.touch()
	if size >= dataSize && !o.storedLost().overlaps(span{size, everything.hi}) {
		// Should this header be forgotten, the cut is repeated. What it then
		// takes is past the synced length, and so was never promised.
		o.generation, o.sparseEnd = ref.Generation, min(o.sparseEnd, size)
		return o.writeHeader()
	}
	if err := o.cut(size, dataSize); err != nil {
		return err
	}
	o.generation = ref.Generation
	return o.commit()
}

func (o *object) cut(size, dataSize int64) error {
	if tail := (span{size, roundUp(size, blockSize)}); size < o.length {
		if err := o.resolve(tail); err != nil {
			return err
		}
		if err := o.zero(tail); err != nil {
			return err
		}
		// No entry may be settled once the sums file is shorter.
		if err := o.settle(); err != nil {
			return err
		}
		if err := o.shortenSums(size); err != nil {
			return err
		}
	}
	o.allocated = true
	if err := o.data.Truncate(min(size, dataSize)); err != nil {
		return err
	}
	if lost, mended := o.lost.within(span{0, size}), o.mends.forget(span{size, everything.hi}); mended || !slices.Equal(lost, o.lost) {
		if err := o.saveLost(lost); err != nil {
			return err
		}
	}
	o.length = min(o.length, size)
	o.doubtful = o.doubtful.within(span{0, roundUp(o.length, zoneSize)})
	return nil
}

// Advance durably brings objects to their generations, unless they are past
// them. It returns an error or nil for each.
func (s *Store) Advance(refs []*wire.Object) []error {
	errs := make([]error, 0, len(refs))
	for batch := range slices.Chunk(refs, max(1, s.objects.limit/4)) {
		objects := make([]*object, len(batch))
		first := len(errs)
		for i, ref := range batch {
			objects[i] = s.objects.acquire(keyOf(ref))
			_, err := s.Stat(Request{Object: ref})
			if wire.CodeOf(err) == wire.CodeStaleGeneration {
				err = nil
			}
			errs = append(errs, err)
		}
		err := s.sync(objects, false)
		for i, o := range objects {
			errs[first+i] = errors.Join(errs[first+i], err)
			s.objects.release(o)
		}
	}
	return errs
}

// Delete durably removes objects. It returns an error or nil for each.
func (s *Store) Delete(refs []*wire.Object) []error {
	errs := make([]error, len(refs))
	for i, ref := range refs {
		o := s.lock(keyOf(ref))
		if errs[i] = s.Err(); errs[i] == nil {
			errs[i] = o.removeFiles()
			o.forget()
			s.changes.Add(1)
			s.lister.note(o.key, errs[i] != nil)
		}
		o.unlock()
	}
	synced := map[uint32]error{}
	for i, ref := range refs {
		if _, ok := synced[ref.Group]; !ok {
			synced[ref.Group] = ignoreMissing(s.syncDir(groupDir(ref.Group)))
		}
		errs[i] = errors.Join(errs[i], synced[ref.Group])
	}
	return errs
}

// removeFiles starts with the sums file, without which the object does not exist.
func (o *object) removeFiles() error {
	name := o.key.name()
	for _, suffix := range suffixes {
		if err := ignoreMissing(o.store.disk.Remove(name + suffix)); err != nil {
			return err
		}
	}
	return nil
}
