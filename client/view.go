package client

import (
	"context"
	"math"

	"github.com/pfs/pfs/layout/datatype"
)

// A View shows a pattern in a file as one array of elements, as a file view does
// in MPI-IO. Its offsets count elements, and it has a pointer of its own. A file
// can have any number of views, which last until it is closed. They are safe for
// concurrent use.
//
// The transfers take a buffer and a memory type as a [Request] does, so the zero
// Type stands for all of the buffer. They move whole elements, and return what
// [File.ReadRequest] and [File.WriteRequest] do: a count of bytes.
type View struct {
	h       *handle
	disp    int64
	elem    int64 // the size of an element
	file    datatype.Type
	pointer pointer
}

// View returns the view in which fileType is tiled from byte disp of the file on.
// fileType must hold a whole number of elem, in rising order and without overlap.
// If it holds none, only empty transfers are possible. A zero elem stands for
// [datatype.Byte], and a zero fileType for elem.
func (f *File) View(disp int64, elem, fileType datatype.Type) (*View, error) {
	if elem = orBytes(elem); fileType.IsZero() {
		fileType = elem
	}
	v := &View{h: f.h, disp: disp, elem: elem.Size(), file: fileType, pointer: newPointer()}
	if err := f.h.call(context.Background(), "view", fileAccess, v.validate); err != nil {
		return nil, err
	}
	return v, nil
}

func (v *View) validate() error {
	if err := checkOffset("displacement", v.disp); err != nil {
		return err
	}
	switch size := v.file.Size(); {
	case v.elem == 0:
		return invalid("the element type has no data")
	case size == 0:
		return nil
	case size%v.elem != 0:
		return invalid("the file type's %d bytes are not a whole number of elements of %d", size, v.elem)
	case !v.file.Rising():
		return invalid("the file type of a view must not go back or overlap: use a Request")
	}
	_, err := v.fileOffset(0)
	return err
}

// ReadAt reads from element off on, without moving the pointer.
func (v *View) ReadAt(ctx context.Context, buf []byte, mem datatype.Type, off int64) (int, error) {
	return v.h.transfer(ctx, reading, viewRequest{v, buf, mem, off})
}

// WriteAt writes from element off on, without moving the pointer.
func (v *View) WriteAt(ctx context.Context, buf []byte, mem datatype.Type, off int64) (int, error) {
	return v.h.transfer(ctx, writing, viewRequest{v, buf, mem, off})
}

// Read reads at the pointer, and moves it past the elements that were read whole.
func (v *View) Read(ctx context.Context, buf []byte, mem datatype.Type) (int, error) {
	return v.advance(ctx, reading, buf, mem)
}

// Write writes at the pointer, and moves it past the elements written.
func (v *View) Write(ctx context.Context, buf []byte, mem datatype.Type) (int, error) {
	return v.advance(ctx, writing, buf, mem)
}

func (v *View) advance(ctx context.Context, d direction, buf []byte, mem datatype.Type) (n int, err error) {
	err = v.atPointer(ctx, d.op, d.access, func(at *int64) (err error) {
		n, err = v.h.move(ctx, d, viewRequest{v, buf, mem, *at})
		*at += int64(n) / v.elem
		return err
	})
	return n, err
}

// Seek moves the pointer by a number of elements from where whence says, as
// [io.Seeker] does by bytes, and returns its new position. The end of a view is
// its first element that starts at or past the end of the file.
func (v *View) Seek(ctx context.Context, offset int64, whence int) (to int64, err error) {
	err = v.atPointer(ctx, "seek", anyAccess, func(at *int64) (err error) {
		if to, err = seek(*at, offset, whence, func() (int64, error) { return v.end(ctx) }); err == nil {
			*at = to
		}
		return err
	})
	return to, err
}

func (v *View) atPointer(ctx context.Context, op string, a access, work func(at *int64) error) error {
	return v.h.call(ctx, op, a, func() error {
		return v.pointer.hold(ctx, func() error { return work(&v.pointer.at) })
	})
}

func (v *View) end(ctx context.Context) (int64, error) {
	size, err := v.h.size(ctx)
	if err != nil {
		return 0, err
	}
	// The elements rise, so no more of them than bytes start within the file.
	first, last := int64(0), size
	for first < last {
		middle := first + (last-first)/2
		if at, err := v.fileOffset(middle); err == nil && at < size {
			first = middle + 1
		} else {
			last = middle
		}
	}
	return first, nil
}

// FileOffset returns the offset in the file at which element off starts.
func (v *View) FileOffset(off int64) (int64, error) {
	at, err := v.fileOffset(off)
	return at, pathError("view", v.h.name, err)
}

func (v *View) fileOffset(off int64) (int64, error) {
	r, err := v.request(off)
	if err != nil {
		return 0, err
	}
	start, _, err := r.fileSpan(1)
	return start, err
}

// request returns the file's side of a transfer from element off on.
func (v *View) request(off int64) (Request, error) {
	if off < 0 || off > math.MaxInt64/v.elem {
		return Request{}, invalid("element %d leaves the range of offsets", off)
	}
	return Request{File: v.file, Disp: v.disp, Offset: off * v.elem}, nil
}

// A viewRequest is the pattern of one transfer through a view.
type viewRequest struct {
	view *View
	buf  []byte
	mem  datatype.Type
	off  int64
}

func (vr viewRequest) plan() (plan, error) {
	r, err := vr.view.request(vr.off)
	if err != nil {
		return plan{}, err
	}
	if r.Buf, r.Mem = vr.buf, vr.mem; r.size()%vr.view.elem != 0 {
		return plan{}, invalid("%d bytes are not a whole number of elements of %d", r.size(), vr.view.elem)
	}
	return r.plan()
}
