package client

import (
	"context"
	"io"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
)

// ReadAt reads len(p) bytes at an offset, without moving the pointer. If the file
// ends first it returns what there was, with [io.EOF]. If it meets bytes that the
// cluster has lost it returns those before them, with [syscall.EIO].
func (f *File) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.h.call(f.ctx, "read", readAccess, func() (err error) {
		if err := checkOffset("offset", off); err != nil {
			return err
		}
		n, err = f.h.file.Read(f.ctx, p, off, f.h.engineFlags())
		return err
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes p at an offset, without moving the pointer. It is an error on a
// file opened with O_APPEND.
func (f *File) WriteAt(p []byte, off int64) (int, error) {
	err := f.h.call(f.ctx, "write", offsetAccess, func() error {
		if err := checkOffset("offset", off); err != nil {
			return err
		}
		_, err := f.h.write(f.ctx, p, off, 0)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Read reads at the pointer, and moves it past the bytes read. It fills p unless
// the file ends first or there is an error. At the end of the file it returns 0 and
// [io.EOF].
func (f *File) Read(p []byte) (n int, err error) {
	err = f.atPointer("read", readAccess, func(at *int64) (err error) {
		n, err = f.h.file.Read(f.ctx, p, *at, f.h.engineFlags())
		*at += int64(n)
		return err
	})
	if err == nil && n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

// Write writes p at the pointer, and moves it past the bytes written. With
// O_APPEND it writes at the end of the file, and never overwrites or splits
// another client's append.
func (f *File) Write(p []byte) (int, error) {
	var flags engine.Flags
	if f.h.flags.has(os.O_APPEND) {
		flags = engine.Append
	}
	err := f.atPointer("write", writeAccess, func(at *int64) error {
		off, err := f.h.write(f.ctx, p, *at, flags)
		if err == nil && len(p) > 0 {
			*at = off + int64(len(p))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Seek moves the pointer, as [io.Seeker] says. It also takes SEEK_DATA and
// SEEK_HOLE. In a folder, a seek to the start begins the listing again.
func (f *File) Seek(offset int64, whence int) (to int64, err error) {
	err = f.atPointer("seek", anyAccess, func(at *int64) (err error) {
		switch {
		case f.h.file == nil && (offset != 0 || whence != io.SeekStart):
			err = syscall.EISDIR
		case f.h.file == nil:
			f.h.listing = listing{}
		case whence == unix.SEEK_DATA || whence == unix.SEEK_HOLE:
			to, err = f.h.file.Seek(f.ctx, offset, whence == unix.SEEK_HOLE)
		default:
			to, err = seek(*at, offset, whence, func() (int64, error) { return f.h.size(f.ctx) })
		}
		if err == nil {
			*at = to
		}
		return err
	})
	return to, err
}

// seek returns the position that a seek leads to from the position at. It calls end only
// if it needs the end of the file.
func seek(at, offset int64, whence int, end func() (int64, error)) (_ int64, err error) {
	switch whence {
	case io.SeekStart:
		at = 0
	case io.SeekCurrent:
	case io.SeekEnd:
		if at, err = end(); err != nil {
			return 0, err
		}
	default:
		return 0, invalid("whence is %d, not io.SeekStart, io.SeekCurrent or io.SeekEnd", whence)
	}
	if offset < -at || offset > math.MaxInt64-at {
		return 0, invalid("a seek by %d from %d leaves the range of offsets", offset, at)
	}
	return at + offset, nil
}

func (f *File) atPointer(op string, a access, work func(at *int64) error) error {
	return f.h.call(f.ctx, op, a, func() error {
		return f.h.pointer.hold(f.ctx, func() error { return work(&f.h.pointer.at) })
	})
}

// engineFlags returns the flags of all the handle's reads and writes.
func (h *handle) engineFlags() (flags engine.Flags) {
	if h.flags.has(syscall.O_DIRECT) {
		flags |= engine.Direct
	}
	if h.client.user.dropsPrivileges() {
		flags |= engine.DropPrivileges
	}
	return flags
}

// write returns the offset that it wrote at.
func (h *handle) write(ctx context.Context, p []byte, off int64, flags engine.Flags) (int64, error) {
	off, err := h.file.Write(ctx, p, off, flags|h.engineFlags())
	if err == nil {
		err = h.afterWrite(ctx)
	}
	return off, err
}

func (h *handle) afterWrite(ctx context.Context) error {
	if h.flags.has(os.O_SYNC) {
		return h.file.Sync(ctx)
	}
	return nil
}

func (h *handle) size(ctx context.Context) (int64, error) {
	attr, err := h.client.engine.GetAttr(ctx, h.ino)
	return attr.Size, err
}
