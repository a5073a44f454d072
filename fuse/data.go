package fuse

import (
	"context"
	"slices"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/rpc/buffer"
)

func (fs *filesystem) Read(_ <-chan struct{}, in *gofuse.ReadIn, buf []byte) (gofuse.ReadResult, gofuse.Status) {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	var flags engine.Flags
	switch {
	case in.ReadFlags&gofuse.READ_LOCKOWNER == 0:
		// A direct read has a lock owner. One that fills the page cache has none.
		flags, ctx.purpose = engine.Pages, forPages
		fs.kernel.paging(in.NodeId, in.Pid)
	case in.Flags&syscall.O_DIRECT != 0:
		flags = engine.Direct
	}
	if in.Flags&syscall.O_NOATIME != 0 { // which fcntl may have set since the open
		flags |= engine.Unseen
	}
	got, err := fs.files.get(in.Fh).ReadZeroCopy(ctx, buf[:in.Size], int64(in.Offset), flags)
	// As on a local disk, a read stops short of lost bytes, and the next one fails.
	if err != nil && len(got.Pieces) == 0 {
		return nil, fs.status(err)
	}
	return zeroCopyResult(got), gofuse.OK
}

// A zeroCopyResult goes to the kernel straight from the engine's buffers. Package device
// sends its Slices, and then calls Done.
type zeroCopyResult engine.Buffers

func (r zeroCopyResult) Slices() ([][]byte, gofuse.Status) { return r.Pieces, gofuse.OK }

func (r zeroCopyResult) Bytes([]byte) ([]byte, gofuse.Status) {
	return slices.Concat(r.Pieces...), gofuse.OK
}

func (r zeroCopyResult) Done() { engine.Buffers(r).Release() }

func (r zeroCopyResult) Size() (n int) {
	for _, piece := range r.Pieces {
		n += len(piece)
	}
	return n
}

func (fs *filesystem) Write(_ <-chan struct{}, in *gofuse.WriteIn, data []byte) (uint32, gofuse.Status) {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	file := fs.files.get(in.Fh)
	if in.WriteFlags&gofuse.WRITE_CACHE != 0 {
		ctx.purpose = forKernel
		_, err := file.Write(ctx, data, int64(in.Offset), engine.Pages)
		return uint32(len(data)), fs.status(err)
	}
	var flags engine.Flags
	if in.Flags&syscall.O_APPEND != 0 {
		flags |= engine.Append
	}
	if in.Flags&syscall.O_DIRECT != 0 {
		flags |= engine.Direct
	}
	judged, drops := fs.dropping(ctx, in.Caller, in.WriteFlags&gofuse.WRITE_KILL_SUIDGID != 0)
	if drops {
		flags |= engine.DropPrivileges
	}
	if file.throughPages(in) {
		return uint32(len(data)), fs.status(fs.writeCached(judged, in.Pid, file, data, int64(in.Offset), flags))
	}
	err := fs.write(judged, file, data, int64(in.Offset), flags)
	if err == nil && in.Flags&syscall.O_DSYNC != 0 {
		err = file.Sync(ctx)
	}
	if err != nil {
		fs.guardAgainstRollback(file, in.Pid)
	}
	return uint32(len(data)), fs.status(err)
}

func (fs *filesystem) write(ctx context.Context, file *openFile, data []byte, off int64, flags engine.Flags) error {
	at, err := file.Write(ctx, data, off, flags)
	fs.kernel.dropWritten(file.Ino(), at, int64(len(data)))
	if err == nil {
		fs.kernel.grew(file.Ino(), off+int64(len(data)))
	}
	return err
}

// maxCopy bounds one copy, which the program can't interrupt.
const maxCopy = 64 << 20

// CopyFileRange keeps the copy out of the page cache, whose size may be behind.
func (fs *filesystem) CopyFileRange(_ <-chan struct{}, in *gofuse.CopyFileRangeIn) (uint32, gofuse.Status) {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	from, to, length := fs.files.get(in.FhIn), fs.files.get(in.FhOut), int64(min(in.Len, maxCopy))
	buf := buffer.Get(int(min(length, requestSize)))
	defer buf.Free()
	var copied int64
	for copied < length {
		n, unread := from.Read(ctx, buf.Bytes[:min(length-copied, requestSize)], int64(in.OffIn)+copied, engine.Copying)
		if n > 0 {
			if err := fs.write(engine.WithCaller(ctx, caller{Caller: in.Caller}), to, buf.Bytes[:n], int64(in.OffOut)+copied, engine.DropPrivileges); err != nil {
				// A count would hide the failure of an earlier, delayed write.
				return 0, fs.status(err)
			}
		}
		// After a short count the program asks for the rest, and gets the error.
		if copied += int64(n); unread != nil && copied == 0 {
			return 0, fs.status(unread)
		} else if unread != nil || n == 0 {
			break
		}
	}
	return uint32(copied), gofuse.OK
}

func (fs *filesystem) Fallocate(_ <-chan struct{}, in *gofuse.FallocateIn) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	space := engine.Space{Offset: int64(in.Offset), Length: int64(in.Length), Extend: in.Mode&unix.FALLOC_FL_KEEP_SIZE == 0}
	switch in.Mode &^ unix.FALLOC_FL_KEEP_SIZE {
	case 0:
		space.Reserve = true
	case unix.FALLOC_FL_PUNCH_HOLE:
		space.Punch = true
	case unix.FALLOC_FL_ZERO_RANGE:
		space.Punch, space.Reserve = true, true
	default:
		return gofuse.ENOTSUP
	}
	err := fs.files.get(in.Fh).Allocate(engine.WithCaller(ctx, caller{Caller: in.Caller}), space, engine.DropPrivileges)
	if err == nil && space.Extend {
		fs.kernel.grew(in.NodeId, space.Offset+space.Length)
	}
	return fs.status(err)
}

// Lseek gets only SEEK_DATA and SEEK_HOLE.
func (fs *filesystem) Lseek(_ <-chan struct{}, in *gofuse.LseekIn, out *gofuse.LseekOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	off, err := fs.files.get(in.Fh).Seek(ctx, int64(in.Offset), in.Whence == unix.SEEK_HOLE)
	out.Offset = uint64(off)
	return fs.status(err)
}
