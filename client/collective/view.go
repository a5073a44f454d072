package collective

import (
	"context"
	"errors"
	"math"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout/datatype"
)

// A view is a client's view, with the parts that it was made of.
type view struct {
	*client.View
	disp     int64
	elemSize int64
	fileType datatype.Type
}

func newView(file *client.File, disp int64, elem, fileType datatype.Type) (*view, error) {
	if elem.IsZero() {
		elem = datatype.Byte
	}
	if fileType.IsZero() {
		fileType = elem
	}
	v, err := file.View(disp, elem, fileType)
	if err != nil {
		return nil, err
	}
	return &view{v, disp, elem.Size(), fileType}, nil
}

// SetView sets the view through which this rank reads and writes: fileType, tiled
// from byte disp on, as an array of elem. The rules are those of
// [client.File.View]. It is collective, though each rank passes its own view, and if
// it fails every rank keeps the one it had. A new File shows all of its bytes.
func (f *File) SetView(ctx context.Context, disp int64, elem, fileType datatype.Type) error {
	return f.collective(ctx, opSetView, func(c *call) error {
		v, err := newView(f.file, disp, elem, fileType)
		if err = c.agree(err); err == nil {
			f.view.Store(v)
		}
		return err
	})
}

// ReadAt fills buf from element off of the view on. It is independent. mem is the
// pattern in buf, and the zero Type stands for all of it. What lies past the end of
// the file reads as zeros, and is no error.
func (f *File) ReadAt(ctx context.Context, buf []byte, mem datatype.Type, off int64) error {
	return f.view.Load().read(ctx, buf, mem, off)
}

// WriteAt writes buf from element off of the view on. It is independent. mem is the
// pattern in buf, and the zero Type stands for all of it.
func (f *File) WriteAt(ctx context.Context, buf []byte, mem datatype.Type, off int64) error {
	return f.view.Load().write(ctx, buf, mem, off)
}

func (v *view) read(ctx context.Context, buf []byte, mem datatype.Type, off int64) error {
	n, err := v.ReadAt(ctx, buf, mem, off)
	if !pastEnd(err) {
		return err
	}
	// A view rises, so the n bytes that were read are the first.
	mem, size := memoryType(buf, mem)
	rest, err := mem.Walk(int64(n), size-int64(n))
	if err != nil {
		return err
	}
	for at, length := range rest.Blocks() {
		clear(buf[at : at+length])
	}
	return nil
}

func (v *view) write(ctx context.Context, buf []byte, mem datatype.Type, off int64) error {
	_, err := v.WriteAt(ctx, buf, mem, off)
	return err
}

// pastEnd reports whether a read met the end of the file.
func pastEnd(err error) bool {
	_, ok := errors.AsType[*client.EOFError](err)
	return ok
}

// memoryType returns the pattern in buf, and the number of bytes to move.
func memoryType(buf []byte, mem datatype.Type) (datatype.Type, int64) {
	if mem.IsZero() {
		return datatype.Byte, int64(len(buf))
	}
	return mem, mem.Size()
}

// A request is one rank's share of a collective transfer, checked and ready to walk.
type request struct {
	span   extent // the range of the file that holds it
	size   int64
	disp   int64
	file   *datatype.Cursor
	memory memory
}

func (v *view) request(buf []byte, mem datatype.Type, off int64) (request, error) {
	mem, size := memoryType(buf, mem)
	switch {
	case off < 0 || off > math.MaxInt64/v.elemSize:
		return request{}, invalid("element %d leaves the range of offsets", off)
	case size%v.elemSize != 0:
		return request{}, invalid("%d bytes are not a whole number of elements of %d", size, v.elemSize)
	}
	lo, hi, err := mem.Span(0, size)
	if err != nil {
		return request{}, invalid("the memory type: %v", err)
	}
	if lo < 0 || hi > int64(len(buf)) {
		return request{}, invalid("the memory type covers bytes %d to %d, but the buffer has %d", lo, hi, len(buf))
	}
	if lo, hi, err = v.fileType.Span(off*v.elemSize, size); err != nil {
		return request{}, invalid("the file type: %v", err)
	}
	if hi > math.MaxInt64-v.disp {
		return request{}, invalid("the file type leaves the range of offsets")
	}
	// Walk refuses only what Span does.
	inFile, _ := v.fileType.Walk(off*v.elemSize, size)
	inMemory, _ := mem.Walk(0, size)
	return request{extent{v.disp + lo, v.disp + hi}, size, v.disp, inFile, memory{buf, inMemory}}, nil
}

// A memory is the data bytes of a buffer, as a stream.
type memory struct {
	buf    []byte
	cursor *datatype.Cursor
}

// gather appends the next n bytes to dst.
func (m memory) gather(dst []byte, n int64) []byte {
	for n > 0 {
		at, length := m.cursor.Next(n)
		dst, n = append(dst, m.buf[at:at+length]...), n-length
	}
	return dst
}

// scatter sets the next bytes to src.
func (m memory) scatter(src []byte) {
	for len(src) > 0 {
		at, length := m.cursor.Next(int64(len(src)))
		src = src[copy(m.buf[at:at+length], src):]
	}
}
