package allocation

import (
	"errors"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
)

// Reserve sets disk aside for the data and the sums of s, in an object of that length. If it fails
// it gives back what it took, which the filesystem would keep.
//
// It makes the data file cover s, because some filesystems can't punch disk that is reserved past
// a file's size.
func Reserve(files *blockfile.File, length int64, s span.Span) error {
	survey, err := Of(files.Data, s)
	if err != nil {
		return err
	}
	oldSize, err := files.Extend(s.Hi)
	if err != nil {
		return err
	}
	// XFS wants free space even for a part that has disk already.
	parts := span.Set{s}
	if survey.Complete() {
		parts = survey.Missing.Within(s)
	}
	for _, part := range parts {
		if err = files.Data.Reserve(part.Lo, part.Len()); err != nil {
			break
		}
	}
	if err == nil {
		err = files.Sums.Reserve(format.EntryOffset(s.Lo), format.SumsSize(s.Hi)-format.EntryOffset(s.Lo))
	}
	if err != nil {
		return errors.Join(err, Release(files, length, survey.Missing), files.Data.Truncate(oldSize))
	}
	return nil
}

// Release frees the disk under some blocks of an object of that length, but only where the sums
// say that there is a hole and the data has only zeros. So it can't harm a write, whenever that has come.
func Release(files *blockfile.File, length int64, blocks span.Set) error {
	size, _, err := files.Data.Stat()
	if err != nil {
		return err
	}
	var last span.Span
	for _, s := range blocks.Within(span.Of(0, span.RoundUp(size, format.BlockSize))) {
		if last, err = punchUnwritten(files, length, s); err != nil {
			return err
		}
	}
	end := max(length, last.Lo)
	if last.Hi < size || end >= size {
		return nil
	}
	if err := files.Data.Truncate(end); err != nil || end > span.RoundUp(length, format.BlockSize) {
		return err
	}
	// Nothing is reserved past the length any more. The disk for those entries lies past the end of
	// the sums file, where ext4 frees it only in a truncation.
	sumsSize, _, err := files.Sums.Stat()
	if err != nil {
		return err
	}
	return files.Sums.Truncate(sumsSize)
}

// punchUnwritten frees the holes of s and their entries, and returns the last range of data that it has freed.
func punchUnwritten(files *blockfile.File, length int64, s span.Span) (last span.Span, err error) {
	var holes span.Set
	for rest := s; !rest.Empty(); {
		var found span.Set
		if found, rest.Lo, err = unwritten(files, length, rest); err != nil {
			return last, err
		}
		for _, hole := range found {
			holes = holes.Add(hole)
		}
	}
	for _, hole := range holes {
		if last, err = punchZeros(files.Data, hole); err != nil {
			return last, err
		}
	}
	_, err = punchZeros(files.Sums, span.Of(format.EntryOffset(s.Lo), format.EntryOffset(s.Hi)))
	return last, err
}

// punchZeros punches the whole blocks of s that hold only zeros, and returns the last such range.
// It has to read what the filesystem calls data, since that includes any reserved block which is in
// the page cache. It lists those first, because each read brings in more.
func punchZeros(f disk.File, s span.Span) (last span.Span, _ error) {
	whole := span.Of(span.RoundUp(s.Lo, format.BlockSize), span.RoundDown(s.Hi, format.BlockSize))
	stored, err := blockfile.DataIn(f, whole)
	if err != nil {
		return last, err
	}
	zeros, block := span.Set{}.Add(whole), make([]byte, format.BlockSize)
	for _, part := range stored {
		for off := span.RoundDown(part.Lo, format.BlockSize); off < part.Hi; off += format.BlockSize {
			if err := f.ReadAt(block, off); err != nil {
				return last, err
			}
			if !blocksum.IsZero(block) {
				zeros = zeros.Remove(span.Of(off, off+format.BlockSize))
			}
		}
	}
	for _, last = range zeros {
		if err := f.Punch(last.Lo, last.Len()); err != nil {
			return last, err
		}
	}
	return last, nil
}

// maxSteps bounds the extents and the pages of sums that one listing looks at. A page gives at most
// 256 ranges, so the result fits a message.
const maxSteps = 64

// Reserved lists ranges from off on that have disk but were not written, in an object of that
// length. It also returns where to go on, or 0 at the end.
func Reserved(files *blockfile.File, length, off int64) (reserved span.Set, resume int64, _ error) {
	size, used, err := files.Data.Stat()
	if err != nil {
		return nil, 0, err
	}
	rest, extent := span.Of(span.RoundDown(off, format.BlockSize), size), span.Span{}
	for range maxSteps {
		if extent.Hi <= rest.Lo {
			if extent, err = next(files.Data, rest, used >= size); errors.Is(err, errors.ErrUnsupported) || err == nil && extent.Empty() {
				return reserved, 0, nil
			} else if err != nil {
				return nil, 0, err
			}
			rest.Lo = extent.Lo
		}
		var found span.Set
		if found, rest.Lo, err = unwritten(files, length, span.Of(rest.Lo, extent.Hi)); err != nil {
			return nil, 0, err
		}
		if reserved = reserved.Plus(found); rest.Empty() {
			return reserved, 0, nil
		}
	}
	return reserved, rest.Lo, nil
}

// EachExcess calls release, a part at a time, with the blocks that are reserved within a range and that
// kept does not touch.
func EachExcess(files *blockfile.File, length int64, within span.Span, kept span.Set, release func(span.Set) error) error {
	blocks := func(set span.Set) (widened span.Set) {
		for _, s := range set {
			widened = widened.Add(s.Widen(format.BlockSize))
		}
		return widened
	}
	kept = blocks(kept)
	for rest := within; !rest.Empty(); {
		own, next, err := Reserved(files, length, rest.Lo)
		if err == nil {
			err = release(blocks(own).Within(rest).Minus(kept))
		}
		if err != nil || next == 0 {
			return err
		}
		rest.Lo = next
	}
	return nil
}

// unwritten returns the holes in a first part of s, and where that part ends. It goes by the sums,
// since to the filesystem a reserved block counts as data once it has been read.
func unwritten(files *blockfile.File, length int64, s span.Span) (holes span.Set, end int64, _ error) {
	entry, err := files.NextEntry(s.Lo)
	if err != nil || entry > s.Lo {
		end = min(entry, s.Hi)
		return holes.Add(span.Of(s.Lo, end)), end, err
	}
	page, err := files.Page(s.Lo, length)
	if err != nil {
		return nil, 0, err
	}
	end = min(s.Hi, span.RoundUp(s.Lo+1, format.PageSize))
	for off := s.Lo; off < end; off += format.BlockSize {
		if page.Sums[blockfile.Slot(off)] == format.Hole {
			holes = holes.Add(span.Of(off, min(off+format.BlockSize, end)))
		}
	}
	return holes, end, nil
}
