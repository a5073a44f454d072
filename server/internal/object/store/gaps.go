package store

import (
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// largeGap is too long a gap to come from one writer's messages overtaking each other.
const largeGap = 16 << 20

// keepGap records as lost the bytes below end that would become a hole if the
// object grew to hold the runs.
func (c change) keepGap(runs []*wire.Run, end int64) error {
	o := c.o
	if end <= o.Length {
		return nil
	}
	gap := span.Set{}.Add(span.Of(o.Length, min(end, span.Reach(runs))))
	// The first piece is stored before the object grows past it, so it can't become
	// a hole. A later piece can, if the write fails halfway.
	for first := range span.Pieces(runs) {
		gap = gap.Remove(first)
		break
	}
	return c.loseGap(gap)
}

// loseGap is lose for bytes that the object should have had. On a joiner they are no damage.
func (c change) loseGap(gap span.Set) error {
	o := c.o
	if c.Joining {
		return o.markLost(gap)
	}
	return o.lose(gap)
}

// keepSparse records that a gap which the runs leave is a hole, if that is known. After
// a power cut it then reads as zeros, and is not lost.
func (c change) keepSparse(runs []*wire.Run) error {
	o := c.o
	end, err := c.sparseEndFor(runs)
	if err != nil || max(end, o.SparseEnd) <= o.Length {
		return err
	}
	if err := c.loseGap(span.Set{}.Add(span.Of(o.Length, c.Object.End))); err != nil || end <= o.SparseEnd {
		return err
	}
	o.touch()
	o.SparseEnd = end
	if err := o.syncHeader(); err != nil || !o.unnamed {
		return err
	}
	return o.store.volume.SyncDir(format.GroupDir(o.key.Group))
}

// sparseEndFor returns how far the object should count as sparse, or 0.
func (c change) sparseEndFor(runs []*wire.Run) (int64, error) {
	o := c.o
	end := max(o.Length, c.Object.End)
	gap := firstGap(runs, end)
	switch {
	case gap.Empty():
		return 0, nil
	case gap.Lo < c.Object.Size && min(c.Object.Size, span.Reach(runs)) <= o.SparseEnd:
		return 0, nil
	case gap.Lo < c.Object.Size:
		return c.firstPossible(c.Object.Size, min(c.Object.Size, gap.Hi+wire.SafeObjectSize), min(c.Object.Size, gap.Hi))
	case o.Length > o.Synced || o.SparseEnd > 0 || gap.Lo > end:
		// The gap of a busy object is more likely that of a write which is on its way.
		return 0, nil
	case gap.Len() >= largeGap:
		return c.firstPossible(gap.Hi)
	}
	reserved, _, err := o.files.Data.Stat()
	if gap.Hi > reserved {
		return 0, err
	}
	return gap.Hi, err
}

// firstPossible returns the first of the sizes that the filesystem allows a file, or 0.
// Recovery could not extend the data file to any other.
func (c change) firstPossible(sizes ...int64) (int64, error) {
	o := c.o
	for _, size := range sizes {
		if size <= wire.SafeObjectSize {
			return size, nil
		}
		if size > wire.MaxFileSize {
			continue
		}
		switch old, err := o.extendData(size); {
		case err == nil:
			return size, o.files.Data.Truncate(old)
		case !errors.Is(err, syscall.EFBIG):
			return 0, err
		}
	}
	return 0, nil
}

// firstGap returns the first bytes from end that the runs pass over.
func firstGap(runs []*wire.Run, end int64) span.Span {
	if span.Reach(runs) <= end {
		return span.Span{}
	}
	for s := range span.Pieces(runs) {
		if s.Empty() {
			continue
		}
		if s.Lo > end {
			return span.Of(end, s.Lo)
		}
		end = max(end, s.Hi)
	}
	return span.Span{}
}
