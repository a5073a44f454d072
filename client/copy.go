package client

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/pfs/pfs/internal/rpc/buffer"
)

// copySize is the step of ReadFrom and WriteTo. Their steps go through
// write-behind and read-ahead, so that the two sides of a copy overlap.
const copySize = 1 << 20

// ReadFrom writes all that r has at the pointer, as [io.ReaderFrom] says.
func (f *File) ReadFrom(r io.Reader) (int64, error) { return copyStream(f, r) }

// WriteTo writes the file from the pointer to its end to w, as [io.WriterTo] says.
func (f *File) WriteTo(w io.Writer) (int64, error) { return copyStream(w, f) }

// copyStream hides the other methods of w and r, or io would call those.
func copyStream(w io.Writer, r io.Reader) (int64, error) {
	b := buffer.Get(copySize)
	defer b.Free()
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, b.Bytes)
}

// ReadFile returns the content of a file.
func (c *Client) ReadFile(ctx context.Context, name string) ([]byte, error) {
	f, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	f = f.WithContext(ctx)
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	// A sparse file can be larger than any allocation, so its size is only a hint.
	var content bytes.Buffer
	content.Grow(int(min(info.Size(), 1<<30)) + bytes.MinRead)
	_, err = content.ReadFrom(f)
	return content.Bytes(), err
}

// WriteFile replaces the content of a file, which it creates with the mode perm,
// less the umask, if it must.
func (c *Client) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode, opts ...OpenOption) error {
	f, err := c.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm, opts...)
	if err != nil {
		return err
	}
	_, err = f.WithContext(ctx).Write(data)
	return cmp.Or(err, f.Close())
}
