package treecopy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/rpc/buffer"
)

// step is small enough for the client's read-ahead and write-behind.
const step = 1 << 20

// copyLeaf copies anything but a folder.
func (c *copier) copyLeaf(ctx context.Context, e entry) (err error) {
	switch kind := e.info.Mode().Type(); kind {
	case 0:
		err = c.copyFile(ctx, e)
	case fs.ModeSymlink:
		var target string
		if target, err = c.Readlink(ctx, e.from); err == nil {
			err = c.Symlink(ctx, target, e.to)
		}
	default:
		err = c.Mknod(ctx, e.to, kind, e.stat().Rdev)
	}
	if err != nil {
		return err
	}
	return c.keepAttributes(ctx, e)
}

func (c *copier) copyFile(ctx context.Context, e entry) (err error) {
	in, err := c.OpenFile(ctx, e.from, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := c.OpenFile(ctx, e.to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, out.Close()) }()
	if err := copyData(out.WithContext(ctx), in.WithContext(ctx), e.info.Size()); err != nil {
		return err
	}
	return out.WithContext(ctx).Sync()
}

// copyData leaves holes as holes.
func copyData(out, in *client.File, size int64) error {
	for end := int64(0); end < size; {
		start, err := in.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			return out.Truncate(size)
		} else if err != nil {
			return err
		}
		if end, err = in.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		b := buffer.Get(int(min(end-start, step)))
		n, err := io.CopyBuffer(io.NewOffsetWriter(out, start), io.NewSectionReader(in, start, end-start), b.Bytes)
		b.Free()
		if err != nil {
			return err
		}
		if n < end-start {
			return &fs.PathError{Op: "read", Path: in.Name(), Err: io.ErrUnexpectedEOF}
		}
	}
	return nil
}

// keepAttributes sets the owner first, since that clears set-ID bits and file capabilities.
func (c *copier) keepAttributes(ctx context.Context, e entry) error {
	if err := c.Lchown(ctx, e.to, int(e.stat().Uid), int(e.stat().Gid)); err != nil {
		return err
	}
	// These calls would follow a symbolic link, which a pod can aim at anything in the cluster.
	if e.info.Mode().Type() != fs.ModeSymlink {
		if err := c.copyXattrs(ctx, e); err != nil {
			return err
		}
		if err := c.Chmod(ctx, e.to, e.info.Mode()); err != nil {
			return err
		}
	}
	return c.Lchtimes(ctx, e.to, time.Unix(e.stat().Atim.Unix()), e.info.ModTime())
}

func (c *copier) copyXattrs(ctx context.Context, e entry) error {
	names, err := c.ListXattrs(ctx, e.from)
	if err != nil {
		return err
	}
	for _, name := range names {
		value, err := c.GetXattr(ctx, e.from, name)
		if err != nil {
			return err
		}
		if err := c.SetXattr(ctx, e.to, name, value); err != nil {
			return err
		}
	}
	return nil
}
