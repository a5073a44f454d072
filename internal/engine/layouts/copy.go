package layouts

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc/buffer"
)

const copyStep = 1 << 20

// A Source is an open file that is being migrated. Like a Donor, it is called without the mutex.
type Source interface {
	Ino() uint64
	// Settle waits for this client's writes that are under way, and returns the ChangeID after them.
	Settle(context.Context) (data.ChangeID, error)
	ChangeID() data.ChangeID
	Seek(ctx context.Context, off int64, hole bool) (int64, error)
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	// Reservations goes through the ranges that fallocate has reserved.
	Reservations() *objects.Reservations
	// WithObjects may run work more than once.
	WithObjects(ctx context.Context, work func(*objects.Client, objects.File) error) error
	OpenDonor(ctx context.Context, ino uint64) (Donor, error)
	Close(context.Context) error
}

// A Donor is the open, unnamed file that gets the copy of a Source.
type Donor interface {
	// CheckSize fails if the layout can't hold that much.
	CheckSize(ctx context.Context, size int64) error
	WriteAt(ctx context.Context, p []byte, off int64) error
	Extend(ctx context.Context, size int64) error
	Reserve(ctx context.Context, off, length int64) error
	// Sync fails with [verifier.ErrLost] if a power cut may have harmed the copy, holes included.
	Sync(context.Context) error
	// Swap exchanges the contents of the two files. It fails with ErrKeepsChanging if the Source is no longer as copied.
	Swap(ctx context.Context, copied data.ChangeID) error
	Close(context.Context) error
}

func copyAndSwap(ctx context.Context, source Source, donor Donor) error {
	copied, err := source.Settle(ctx)
	if err == nil {
		err = donor.CheckSize(ctx, copied.Size) // so that nothing is copied in vain
	}
	if err == nil {
		err = copyData(ctx, source, donor, copied)
	}
	if err == nil {
		err = copyReservations(ctx, source, donor, copied)
	}
	if err == nil {
		err = donor.Sync(ctx)
	}
	if err == nil {
		err = donor.Swap(ctx, copied)
	}
	return err
}

// copyData copies all but the holes, and gives up as soon as the file changes.
func copyData(ctx context.Context, source Source, donor Donor, of data.ChangeID) error {
	buf := buffer.Get(copyStep)
	defer buf.Free()
	var written int64
	for off, end := int64(0), int64(0); off < of.Size; {
		var err error
		if off == end {
			if off, err = source.Seek(ctx, off, false); err == nil {
				end, err = source.Seek(ctx, off, true)
			}
		}
		p := buf.Bytes[:max(0, min(end-off, copyStep))]
		if err == nil {
			_, err = source.ReadAt(ctx, p, off)
		}
		switch {
		case source.ChangeID() != of:
			return ErrKeepsChanging
		case errors.Is(err, syscall.ENXIO):
			off = of.Size
			continue
		case err != nil:
			return err
		}
		if err := donor.WriteAt(ctx, p, off); err != nil {
			return err
		}
		off += int64(len(p))
		written = off
	}
	if written == of.Size {
		return nil
	}
	return donor.Extend(ctx, of.Size)
}

// copyReservations reserves for the donor what fallocate has reserved for the file.
func copyReservations(ctx context.Context, source Source, donor Donor, of data.ChangeID) error {
	reservations := source.Reservations()
	for {
		var start, end, runs int64
		err := source.WithObjects(ctx, func(c *objects.Client, file objects.File) (err error) {
			runs++
			start, end, err = reservations.Next(ctx, c, file)
			return err
		})
		switch {
		case source.ChangeID() != of, runs > 1: // a second run has passed over a range
			return ErrKeepsChanging
		case err != nil || start >= end:
			return err
		}
		if err := donor.Reserve(ctx, start, end-start); err != nil {
			return err
		}
	}
}
