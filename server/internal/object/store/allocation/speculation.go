package allocation

import (
	"errors"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// roomToSpeculate is how much of a disk must be available for its guesses, each of up to 8 GiB, to
// keep no other write from fitting.
const roomToSpeculate = 64 << 30

// An Exact is a data file on XFS, which gives a growing file up to as much disk again past its end.
// That keeps the file in one piece, but it is the filesystem's guess and not the user's data. So
// an Exact does not count it as used, and never lets it end up inside the file, where it would stay.
type Exact struct {
	disk.File
	// Disk is the one that the file is on.
	Disk disk.Disk
}

// Stat leaves out the disk past the end of the file.
func (f Exact) Stat() (size, used int64, err error) {
	if size, used, err = f.File.Stat(); err != nil || used == 0 {
		return size, used, err
	}
	_, guessed, err := f.guess(size, wire.MaxFileSize)
	if err != nil {
		return 0, 0, err
	}
	// XFS may have taken its guess back meanwhile. Counting last makes that too little, and never too much.
	_, used, err = f.File.Stat()
	return size, max(used-guessed, 0), err
}

// WriteAt keeps XFS from guessing on a disk that has little to spare.
func (f Exact) WriteAt(p []byte, off int64) error {
	size, _, err := f.File.Stat()
	if err == nil {
		err = f.trim(size, span.RoundDown(off, format.BlockSize))
	}
	if err != nil {
		return err
	}
	if from, to := max(off, span.RoundUp(size, format.BlockSize)), off+int64(len(p)); from < to {
		if space, err := f.Disk.Space(); err == nil && space.Available < roomToSpeculate {
			// It guesses only for a write that finds no disk. If there is none to be had, the write says so.
			_ = f.Reserve(from, to-from)
		}
	}
	return f.File.WriteAt(p, off)
}

// Truncate leaves what it adds a hole.
func (f Exact) Truncate(size int64) error {
	if err := f.Trim(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

// Trim frees the disk past the end of the file, which XFS would keep for as long as the file is open.
func (f Exact) Trim() error {
	size, _, err := f.File.Stat()
	if err != nil {
		return err
	}
	return f.trim(size, wire.MaxFileSize)
}

// trim frees the disk between the end of a file of that size and limit.
func (f Exact) trim(size, limit int64) error {
	bounds, bytes, err := f.guess(size, limit)
	if err != nil || bytes == 0 {
		return err
	}
	return f.Punch(bounds.Lo, bounds.Len())
}

// guess finds the disk between the end of a file of that size and limit.
func (f Exact) guess(size, limit int64) (bounds span.Span, bytes int64, _ error) {
	bounds.Lo = span.RoundUp(size, format.BlockSize)
	for off := bounds.Lo; off < limit; {
		from, to, err := f.NextAllocated(off, limit)
		if errors.Is(err, errors.ErrUnsupported) || err == nil && from == to {
			break
		} else if err != nil {
			return bounds, 0, err
		}
		off, bounds.Hi, bytes = to, to, bytes+to-from
	}
	return bounds, bytes, nil
}
