package find

import (
	"context"
	"errors"
	"path"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Rights are those of whoever a walk is for.
type Rights interface {
	// These may take long, so they are called without the lock.
	MayList(dir *wire.Inode, xattrs *wire.Xattrs) bool
	MayChange(dir *wire.Inode, xattrs *wire.Xattrs) bool
	// MayUnlink is the rule of the sticky bit.
	MayUnlink(namespace.Entry) bool
}

// A folder is one that a walk is in.
type folder struct {
	ino uint64
	// parent is nil where the walk began. name is the folder's there.
	parent *folder
	name   []byte
	depth  int

	// judged has the permissions for which mayList and mayChange hold.
	judged             *permissions
	mayList, mayChange bool

	// found is the folder as the walk came to it. While its version is ownVersion, only the walk has changed it.
	found      *wire.Details
	ownVersion uint64
	// failed is set once a failure at or below it has been reported.
	failed bool
}

type permissions struct {
	mode, uid, gid uint32
	acl            string
}

func (f *folder) child(e *wire.Entry) *folder {
	return &folder{ino: e.Ino, parent: f, name: e.Name, depth: f.depth + 1}
}

func (f *folder) path() string {
	if f.parent == nil {
		return ""
	}
	return path.Join(f.parent.path(), string(f.name))
}

var errMoved = errors.New("the folder has been moved or removed")

// get returns the folder's inode, with its rights judged. It fails with errMoved unless the way to it is as it was.
func (f *folder) get(tx *files.Tx, rights Rights) (*wire.Inode, error) {
	for at := f; at.parent != nil; at = at.parent {
		if ino, err := tx.Inodes.Follow(&wire.Name{Dir: at.parent.ino, Name: at.name}); err != nil {
			return nil, err
		} else if ino != at.ino {
			return nil, errMoved
		}
	}
	dir, err := tx.Inodes.GetFolder(f.ino)
	if err != nil {
		return nil, err
	}
	xattrs, err := tx.Inodes.Xattrs(dir)
	if err != nil {
		return nil, err
	}
	acl, _ := xattrs.Get(wire.XattrAccessACL)
	now := permissions{dir.Mode, dir.Uid, dir.Gid, string(acl)}
	if f.judged != nil && *f.judged == now {
		return dir, nil
	}
	return nil, txn.Retry(func(context.Context) error {
		f.judged, f.mayList, f.mayChange = &now, rights.MayList(dir, xattrs), rights.MayChange(dir, xattrs)
		return nil
	})
}
