package store

import (
	"errors"
	"math"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// advance brings the object to the generation of ref, by way of the smallest
// cut that it missed.
func (o *object) advance(ref *wire.Object) error {
	if o.Generation >= ref.Generation {
		return nil
	}
	if !o.exists() {
		o.Generation = ref.Generation
		return nil
	}
	size := int64(math.MaxInt64)
	for _, c := range ref.Cuts {
		if c.Generation > o.Generation && c.Generation <= ref.Generation {
			size = min(size, c.Size)
		}
	}
	dataSize, _, err := o.files.Data.Stat()
	if err != nil {
		return err
	}
	o.touch()
	if size >= dataSize && !o.lost.Stored().Overlaps(span.Of(size, wire.MaxFileSize)) {
		// Should this header be forgotten, the cut is repeated. What it then
		// takes is past the synced length, and so was never promised.
		o.Generation, o.SparseEnd = ref.Generation, min(o.SparseEnd, size)
		return o.writeHeader()
	}
	if err := o.cut(size, dataSize); err != nil {
		return err
	}
	o.Generation = ref.Generation
	return o.commit()
}

func (o *object) cut(size, dataSize int64) error {
	if tail := span.Of(size, span.RoundUp(size, blockSize)); size < o.Length {
		if err := o.verifyZones(tail); err != nil {
			return err
		}
		if err := o.zero(tail); err != nil {
			return err
		}
		// No entry may be settled once the sums file is shorter.
		if err := o.files.Settle(o.Length); err != nil {
			return err
		}
		if err := o.files.ShortenSums(size); err != nil {
			return err
		}
	}
	o.allocated = true
	if err := o.files.Data.Truncate(min(size, dataSize)); err != nil {
		return err
	}
	if lost, changed := o.lost.Below(size); changed {
		if err := o.saveLost(lost); err != nil {
			return err
		}
	}
	o.Length = min(o.Length, size)
	o.Unverified = o.Unverified.Within(span.Of(0, span.RoundUp(o.Length, zoneSize)))
	return nil
}

// Advance durably brings objects to their generations, unless they are past
// them. It returns an error or nil for each.
func (s *Store) Advance(refs []*wire.Object) []error {
	errs := make([]error, 0, len(refs))
	for batch := range slices.Chunk(refs, max(1, s.objects.Limit()/4)) {
		objects := make([]*object, len(batch))
		first := len(errs)
		for i, ref := range batch {
			objects[i] = s.objects.Acquire(format.KeyOf(ref))
			_, err := s.Stat(Request{Object: ref})
			if wire.CodeOf(err) == wire.CodeStaleGeneration {
				err = nil
			}
			errs = append(errs, err)
		}
		err := s.syncer.Sync(objects)
		for i, o := range objects {
			errs[first+i] = errors.Join(errs[first+i], err)
			s.objects.Release(o)
		}
	}
	return errs
}

// Delete durably removes objects. It returns an error or nil for each.
func (s *Store) Delete(refs []*wire.Object) []error {
	errs := make([]error, len(refs))
	for i, ref := range refs {
		o := s.lock(format.KeyOf(ref))
		if errs[i] = s.Err(); errs[i] == nil {
			errs[i] = o.store.volume.RemoveFiles(o.key)
			o.forget()
			s.volume.NoteChange()
			s.lister.Note(o.key, errs[i] != nil)
		}
		o.unlock()
	}
	synced := map[uint32]error{}
	for i, ref := range refs {
		if _, ok := synced[ref.Group]; !ok {
			synced[ref.Group] = volume.IgnoreMissing(s.volume.SyncDir(format.GroupDir(ref.Group)))
		}
		errs[i] = errors.Join(errs[i], synced[ref.Group])
	}
	return errs
}
