package client

import (
	"context"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
)

// Stat describes a file. The result's Sys method returns a [*syscall.Stat_t]. The
// size of a folder is its number of entries.
func (c *Client) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.stat(ctx, "stat", name, true)
}

// Lstat is [Client.Stat], except that it describes a symbolic link itself.
func (c *Client) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.stat(ctx, "lstat", name, false)
}

func (c *Client) stat(ctx context.Context, op, name string, follow bool) (info fs.FileInfo, err error) {
	err = c.paths.AtFound(ctx, name, follow, func(attr engine.Attr) error {
		info = &fileInfo{path.Base(name), attr}
		return nil
	})
	return info, pathError(op, name, err)
}

// Chmod sets a file's permissions, and its setuid, setgid and sticky bits.
func (c *Client) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return pathError("chmod", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		return c.attrs.chmod(ctx, attr.Ino, mode)
	}))
}

// Chown sets a file's user and group. An id of -1 is left as it is.
func (c *Client) Chown(ctx context.Context, name string, uid, gid int) error {
	return pathError("chown", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		return c.attrs.chown(ctx, attr.Ino, attr.Type() == syscall.S_IFDIR, uid, gid)
	}))
}

// Lchown is [Client.Chown], except that it changes a symbolic link itself.
func (c *Client) Lchown(ctx context.Context, name string, uid, gid int) error {
	return pathError("lchown", name, c.paths.AtLink(ctx, name, func(attr engine.Attr) error {
		return c.attrs.chown(ctx, attr.Ino, attr.Type() == syscall.S_IFDIR, uid, gid)
	}))
}

// Chtimes sets a file's times of access and modification. A zero time is left as
// it is. Times are stored in nanoseconds, from the year 1678 to 2262.
func (c *Client) Chtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return pathError("chtimes", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		return c.attrs.chtimes(ctx, attr.Ino, atime, mtime)
	}))
}

// Lchtimes is [Client.Chtimes], except that it changes a symbolic link itself.
func (c *Client) Lchtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return pathError("lchtimes", name, c.paths.AtLink(ctx, name, func(attr engine.Attr) error {
		return c.attrs.chtimes(ctx, attr.Ino, atime, mtime)
	}))
}

// Truncate changes the size of a file.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	if err := checkOffset("size", size); err != nil {
		return pathError("truncate", name, err)
	}
	return pathError("truncate", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		switch attr.Type() {
		case syscall.S_IFREG:
			return c.attrs.truncate(ctx, attr.Ino, nil, size)
		case syscall.S_IFDIR:
			return syscall.EISDIR
		}
		return invalid("only a regular file has a size to change")
	}))
}
