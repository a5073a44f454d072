package client

import (
	"context"
	"io/fs"
	"math"
	"path"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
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
	err = c.atFound(ctx, name, follow, func(attr engine.Attr) error {
		info = &fileInfo{path.Base(name), attr}
		return nil
	})
	return info, pathError(op, name, err)
}

// Chmod sets a file's permissions, and its setuid, setgid and sticky bits.
func (c *Client) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return pathError("chmod", name, c.atInode(ctx, name, func(attr engine.Attr) error {
		return c.chmod(ctx, attr.Ino, mode)
	}))
}

func (c *Client) chmod(ctx context.Context, ino uint64, mode fs.FileMode) error {
	_, err := c.engine.SetAttr(ctx, ino, nil, &wire.AttrChange{Mode: new(permBits(mode))})
	return err
}

// Chown sets a file's user and group. An id of -1 is left as it is.
func (c *Client) Chown(ctx context.Context, name string, uid, gid int) error {
	return pathError("chown", name, c.atInode(ctx, name, func(attr engine.Attr) error {
		return c.chown(ctx, attr.Ino, attr.Type() == syscall.S_IFDIR, uid, gid)
	}))
}

// Lchown is [Client.Chown], except that it changes a symbolic link itself.
func (c *Client) Lchown(ctx context.Context, name string, uid, gid int) error {
	return pathError("lchown", name, c.atLink(ctx, name, func(attr engine.Attr) error {
		return c.chown(ctx, attr.Ino, attr.Type() == syscall.S_IFDIR, uid, gid)
	}))
}

func (c *Client) chown(ctx context.Context, ino uint64, folder bool, uid, gid int) (err error) {
	change := &wire.AttrChange{DropPrivileges: !folder}
	if change.Uid, err = newID("user", uid); err != nil {
		return err
	}
	if change.Gid, err = newID("group", gid); err != nil {
		return err
	}
	_, err = c.engine.SetAttr(ctx, ino, nil, change)
	return err
}

// newID returns nil for an id that is to stay.
func newID(what string, id int) (*uint32, error) {
	switch {
	case id == -1:
		return nil, nil
	case id < 0 || int64(id) >= math.MaxUint32:
		return nil, invalid("%d is not a %s id", id, what)
	}
	return new(uint32(id)), nil
}

// Chtimes sets a file's times of access and modification. A zero time is left as
// it is. Times are stored in nanoseconds, from the year 1678 to 2262.
func (c *Client) Chtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return pathError("chtimes", name, c.atInode(ctx, name, func(attr engine.Attr) error {
		return c.chtimes(ctx, attr.Ino, atime, mtime)
	}))
}

// Lchtimes is [Client.Chtimes], except that it changes a symbolic link itself.
func (c *Client) Lchtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return pathError("lchtimes", name, c.atLink(ctx, name, func(attr engine.Attr) error {
		return c.chtimes(ctx, attr.Ino, atime, mtime)
	}))
}

func (c *Client) chtimes(ctx context.Context, ino uint64, atime, mtime time.Time) (err error) {
	change := &wire.AttrChange{}
	if change.Atime, err = newTime(atime); err != nil {
		return err
	}
	if change.Mtime, err = newTime(mtime); err != nil {
		return err
	}
	_, err = c.engine.SetAttr(ctx, ino, nil, change)
	return err
}

// newTime returns nil for a time that is to stay.
func newTime(t time.Time) (*int64, error) {
	switch {
	case t.IsZero():
		return nil, nil
	case !time.Unix(0, t.UnixNano()).Equal(t):
		return nil, invalid("the year %d is not between 1678 and 2262", t.Year())
	}
	return new(t.UnixNano()), nil
}

// Truncate changes the size of a file.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	if err := checkOffset("size", size); err != nil {
		return pathError("truncate", name, err)
	}
	return pathError("truncate", name, c.atInode(ctx, name, func(attr engine.Attr) error {
		switch attr.Type() {
		case syscall.S_IFREG:
			return c.truncate(ctx, attr.Ino, nil, size)
		case syscall.S_IFDIR:
			return syscall.EISDIR
		}
		return invalid("only a regular file has a size to change")
	}))
}

// truncate goes through an open file, unless that is nil.
func (c *Client) truncate(ctx context.Context, ino uint64, file *engine.File, size int64) error {
	_, err := c.engine.SetAttr(ctx, ino, file, &wire.AttrChange{Size: &size, DropPrivileges: c.user.dropsPrivileges()})
	return err
}
