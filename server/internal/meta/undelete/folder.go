package undelete

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

// A folder is one that a command has come to, as it was then.
type folder struct {
	*wire.Inode
	// parent is nil for the folder that the command was sent to. name is the folder's there.
	parent *folder
	name   []byte
	// item is nil unless the folder is in the trash.
	item *trash.Item
	// restored is set if this command has brought the folder back.
	restored bool

	acl                          string
	mayEnter, mayList, mayChange bool
}

// An entry is an item with its inode.
type entry struct {
	trash.Item
	inode *wire.Inode
}

func (f *folder) path() string {
	if f.parent == nil {
		return ""
	}
	return f.parent.pathOf(f.name)
}

func (f *folder) pathOf(name []byte) string { return path.Join(f.path(), string(name)) }

// open fills in a folder. It returns nil if the inode is no longer the folder at that place.
func (c *command) open(ctx context.Context, f *folder, ino uint64) (*folder, error) {
	var xattrs *wire.Xattrs
	err := c.Files.Run(ctx, 0, func(tx *files.Tx) (err error) {
		if f.Inode, err = tx.Inodes.GetFolder(ino); err == nil {
			xattrs, err = tx.Inodes.Xattrs(f.Inode)
		}
		return err
	})
	switch {
	case errors.Is(err, syscall.ESTALE):
		return nil, nil
	case err != nil:
		return nil, err
	case f.item != nil && !f.InTrash(), f.item == nil && (f.Nlink == 0 || f.parent != nil && f.Parent != f.parent.Ino):
		return nil, nil
	}
	f.acl = aclOf(xattrs)
	f.mayEnter, f.mayList, f.mayChange = c.Rights.MayEnter(f.Inode, xattrs), c.Rights.MayList(f.Inode, xattrs), c.Rights.MayChange(f.Inode, xattrs)
	// Its owner gets a folder back whole, whatever its mode is.
	if f.restored && c.Rights.Owns(f.Inode) {
		f.mayEnter, f.mayList, f.mayChange = true, true, true
	}
	return f, ctx.Err()
}

func aclOf(xattrs *wire.Xattrs) string {
	acl, _ := xattrs.Get(wire.XattrAccessACL)
	return string(acl)
}

// openRemoved opens a folder that was removed from f.
func (c *command) openRemoved(ctx context.Context, f *folder, it trash.Item) (*folder, error) {
	return c.open(ctx, &folder{parent: f, name: it.Name, item: &it}, it.Ino)
}

var errCovered = wire.Errorf(syscall.EBUSY, "something is mounted on it, or on a folder above it")

// openChild opens the folder that a name leads to now. It returns nil if there is none.
func (c *command) openChild(ctx context.Context, f *folder, name []byte) (*folder, error) {
	var ino uint64
	err := c.Files.Run(ctx, 0, func(tx *files.Tx) (err error) {
		ino, err = tx.Inodes.Follow(&wire.Name{Dir: f.Ino, Name: name})
		return err
	})
	if ino == 0 || err != nil {
		return nil, err
	}
	if slices.Contains(c.Covered, ino) {
		return nil, errCovered
	}
	child, err := c.open(ctx, &folder{parent: f, name: name}, ino)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return child, err
}

// descend returns the last folder that exists on a path, and the names that are left.
func (c *command) descend(ctx context.Context, names [][]byte) (f *folder, left [][]byte, _ error) {
	for f = c.top; len(names) > 0; names = names[1:] {
		if !f.mayEnter {
			return nil, nil, syscall.EACCES
		}
		child, err := c.openChild(ctx, f, names[0])
		if child == nil {
			return f, names, err
		}
		f = child
	}
	return f, nil, nil
}

var errChanged = wire.Errorf(syscall.EAGAIN, "a folder was moved, removed or given other permissions meanwhile: run the command again")

// confirm fails unless the way to a folder, and its permissions, are still as the command found them.
func (f *folder) confirm(tx *files.Tx) error {
	for at := f; at.parent != nil; at = at.parent {
		if at.item != nil {
			continue
		}
		if ino, err := tx.Inodes.Follow(&wire.Name{Dir: at.parent.Ino, Name: at.name}); ino != at.Ino {
			return cmp.Or(err, errChanged)
		}
	}
	if f.item != nil {
		return nil
	}
	dir, err := tx.Inodes.GetFolder(f.Ino)
	if err != nil {
		return err
	}
	xattrs, err := tx.Inodes.Xattrs(dir)
	if err == nil && (dir.Mode != f.Mode || dir.Uid != f.Uid || dir.Gid != f.Gid || aclOf(xattrs) != f.acl) {
		err = errChanged
	}
	return err
}

// owns reports whether an entry of a folder is the caller's.
func (c *command) owns(f *folder, e entry) bool {
	return c.Rights.Owns(e.inode) || c.Rights.Owns(f.Inode)
}
