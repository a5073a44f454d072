package collective

import (
	"context"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"

	"github.com/pfs/pfs/client"
)

// A File is one rank's handle on a file that all ranks have open.
type File struct {
	comm    Comm
	name    string
	id      uint64 // the same on all ranks; tells this open file from others
	file    *client.File
	domains domains
	budget  int64 // of a round

	view      atomic.Pointer[view]
	size      atomic.Int64
	allocated atomic.Int64
	closed    atomic.Bool

	calling sync.Mutex // held through a collective call
}

// collective runs this rank's part in a collective call.
func (f *File) collective(ctx context.Context, op operation, work func(*call) error) error {
	f.calling.Lock()
	defer f.calling.Unlock()
	return pathError(operationNames[op], f.name, work(&call{ctx, f.comm, op, f.id}))
}

// Size returns the size that the file had at [Open] or at the last [File.Flush],
// which is the same on all ranks. It is independent.
func (f *File) Size() int64 { return f.size.Load() }

func (f *File) currentSize(ctx context.Context) (int64, error) {
	info, err := f.file.WithContext(ctx).Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Allocated returns this rank's end-of-allocation mark, which starts at 0. It is
// independent.
func (f *File) Allocated() int64 { return f.allocated.Load() }

// SetAllocated sets this rank's end-of-allocation mark: the size that the file's
// format needs, whether or not all of it gets written. It is independent and does no
// I/O. The mark limits no transfer; [File.Flush] acts on it, and refuses one that is
// negative.
func (f *File) SetAllocated(end int64) { f.allocated.Store(end) }

// Flush makes the file durable. It is collective. Once all ranks have called it,
// rank 0 extends the file to the highest of their end-of-allocation marks, if it is
// shorter. Then every rank syncs. Flush never shrinks the file, provided that
// nothing else writes past its end meanwhile.
func (f *File) Flush(ctx context.Context) error {
	return f.collective(ctx, opFlush, func(c *call) (err error) {
		mark := f.Allocated()
		if mark < 0 {
			err = invalid("the end-of-allocation mark %d is negative", mark)
		}
		marks, err := c.share(err, mark)
		if err != nil {
			return err
		}
		var size int64
		if f.comm.Rank() == 0 {
			for _, m := range marks {
				mark = max(mark, m[0])
			}
			if size, err = f.currentSize(ctx); err == nil && size < mark {
				size, err = mark, f.file.WithContext(ctx).Truncate(mark)
			}
		}
		sizes, err := c.share(err, size)
		if err != nil {
			return err
		}
		f.size.Store(sizes[0][0])
		return c.agree(f.file.WithContext(ctx).Sync())
	})
}

// WriteOnce writes what all ranks have in common, such as a header. It is
// collective: every rank passes the same bytes and the same offset, which counts
// bytes of the file whatever the view. Offsets or lengths that differ are an error.
//
// Rank 0 alone writes its p, and only once every rank has called, so none of their
// earlier reads can see the new bytes.
func (f *File) WriteOnce(ctx context.Context, p []byte, off int64) error {
	return f.collective(ctx, opWriteOnce, func(c *call) error {
		_, err := f.file.WriteList(ctx, nil) // is it open for writing?
		if off < 0 || off > math.MaxInt64-int64(len(p)) {
			err = invalid("%d bytes at %d leave the range of offsets", len(p), off)
		}
		asked, err := c.share(err, int64(len(p)), off)
		if err != nil {
			return err
		}
		for rank, a := range asked {
			if first := asked[0]; a[0] != first[0] || a[1] != first[1] {
				return &RankError{rank, invalid("it writes %d bytes at %d, but rank 0 writes %d at %d", a[0], a[1], first[0], first[1])}
			}
		}
		if f.comm.Rank() == 0 {
			_, err = f.file.WriteList(ctx, []client.Segment{{Offset: off, Buf: p}})
		}
		return c.agree(err)
	})
}

// Close closes the file, as [client.File.Close] does on each rank. It is collective,
// but ctx covers only the wait for the other ranks: this rank's writes are saved and
// its handle is closed in any case. Close neither extends nor syncs the file; call
// [File.Flush] first for that.
//
// A second Close fails with [fs.ErrClosed] and involves no other rank, so it can be
// deferred.
func (f *File) Close(ctx context.Context) error {
	if f.closed.Swap(true) {
		return pathError("close", f.name, fs.ErrClosed)
	}
	return f.collective(ctx, opClose, func(c *call) error { return c.agree(f.file.Close()) })
}
