package copier

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/rpc/buffer"
)

// step is small enough for the client's read-ahead and write-behind, which keep
// all of a file's servers busy while the other side is served.
const step = 1 << 20

// A transfer moves the content of one file.
type transfer struct {
	item
	ctx      context.Context
	in       reader
	progress func(int64)
}

func (r *run) newTransfer(ctx context.Context, it item, in reader) transfer {
	return transfer{it, ctx, in, r.Progress}
}

// fill copies the source, which must stay as it was before.
func (t transfer) fill(out tempFile, before fs.FileInfo) error {
	size := before.Size()
	if t.stream || size == 0 { // a file in /proc has content all the same
		return t.copyAll(io.NewOffsetWriter(out, 0))
	}
	for off := int64(0); off < size; {
		start, end, err := t.nextData(off, size)
		if err != nil {
			return t.from.unreadable(err)
		}
		if t.progress(start - off); start == size {
			err = t.to.unwritable(out.Truncate(size))
		} else {
			err = t.copy(io.NewOffsetWriter(out, start), io.NewSectionReader(t.in, start, end-start), end-start)
		}
		if err != nil {
			return err
		}
		off = end
	}
	after, err := t.in.Stat()
	if err == nil && (after.Size() != size || !after.ModTime().Equal(before.ModTime())) {
		err = errChanged
	}
	return t.from.unreadable(err)
}

// nextData returns the first range from off on that is not a hole, or an empty one at size.
func (t transfer) nextData(off, size int64) (start, end int64, err error) {
	switch start, err = t.in.Seek(off, unix.SEEK_DATA); {
	case errors.Is(err, syscall.ENXIO) || err == nil && start >= size:
		return size, size, nil
	case errors.Is(err, syscall.EINVAL): // the filesystem can't tell
		return off, size, nil
	case err != nil:
		return 0, 0, err
	}
	if end, err = t.in.Seek(start, unix.SEEK_HOLE); errors.Is(err, syscall.ENXIO) || err == nil && end <= start {
		err = errChanged
	}
	return start, min(end, size), err
}

const toTheEnd = math.MaxInt64

func (t transfer) copyAll(w io.Writer) error { return t.copy(w, t.in, toTheEnd) }

// copy is io.CopyN, with errors that say which side failed.
func (t transfer) copy(w io.Writer, r io.Reader, length int64) error {
	b := buffer.Get(int(min(length, step)))
	defer b.Free()
	for left := length; left > 0; {
		n, readErr := r.Read(b.Bytes)
		if err := t.ctx.Err(); err != nil {
			return err
		}
		if _, err := w.Write(b.Bytes[:n]); err != nil {
			return t.to.unwritable(err)
		}
		t.progress(int64(n))
		switch left -= int64(n); {
		case readErr == io.EOF && (length == toTheEnd || left == 0):
			return nil
		case readErr == io.EOF:
			return t.from.unreadable(errChanged)
		case readErr != nil:
			return t.from.unreadable(readErr)
		}
	}
	return nil
}
