package commands

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/namespace/acl"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// A viewer sees as much of a namespace as both the key and the caller may.
type viewer struct {
	files *files.Namespace
	// key is nil for the cluster key, and caller is nil unless a mount asks.
	key    *auth.User
	caller *wire.Credentials
	// covered has the inodes on which the caller has other mounts.
	covered []uint64
}

// look runs an operation that changes nothing.
func (v viewer) look(ctx context.Context, op func(*files.Tx) error) error {
	return v.files.Run(ctx, 0, func(tx *files.Tx) error {
		tx.Inodes.ReadsSnapshots = true
		return op(tx)
	})
}

// open returns the inode that a request names. Only the key must be able to reach it from the
// root. A caller has it open, and may have come by a bind mount from below a closed folder.
func (v viewer) open(ctx context.Context, ino uint64) (n *wire.Inode, err error) {
	err = v.look(ctx, func(tx *files.Tx) (err error) {
		n, err = access.Visible(tx, ino)
		return err
	})
	return n, err
}

// descend returns the inodes along a path, beginning with from.
func (v viewer) descend(ctx context.Context, from *wire.Inode, names [][]byte) ([]*wire.Inode, error) {
	way := []*wire.Inode{from}
	for _, name := range names {
		dir := way[len(way)-1].Ino
		// A job that was stopped no longer counts against its user, so it must not go on.
		if err := cmp.Or(ctx.Err(), v.check(ctx, dir, wire.RightExecute)); err != nil {
			return nil, err
		}
		var child *wire.Inode
		err := v.look(ctx, func(tx *files.Tx) error {
			place, err := tx.Inodes.Find(&wire.Name{Dir: dir, Name: name})
			child = place.Child
			return err
		})
		if err != nil {
			return nil, err
		}
		if child == nil {
			return nil, syscall.ENOENT
		}
		if slices.Contains(v.covered, child.Ino) {
			return nil, wire.Errorf(syscall.EBUSY, "something is mounted on it, or on a folder above it")
		}
		way = append(way, child)
	}
	return way, nil
}

// check fails with EACCES unless the viewer has those rights to a folder.
func (v viewer) check(ctx context.Context, ino uint64, rights uint32) error {
	if v.key == nil && (v.caller == nil || v.caller.Privileged) {
		return nil
	}
	var dir *wire.Inode
	var xattrs *wire.Xattrs
	err := v.look(ctx, func(tx *files.Tx) (err error) {
		if dir, err = tx.Inodes.GetFolder(ino); err == nil {
			xattrs, err = tx.Inodes.Xattrs(dir)
		}
		return err
	})
	// Many groups and a long ACL take time to compare, so that is done without the lock.
	if err == nil && !v.may(dir, xattrs, rights) {
		err = syscall.EACCES
	}
	return err
}

// may gives no more rights to a caller with uid 0 than to any other, unless it is privileged.
func (v viewer) may(dir *wire.Inode, xattrs *wire.Xattrs, rights uint32) bool {
	switch c := v.caller; {
	case v.key != nil && !namespace.Permits(v.key, dir, xattrs, rights):
		return false
	case c == nil || c.ChangesAll || c.Privileged && rights&wire.RightWrite == 0:
		return true
	}
	value, _ := xattrs.Get(wire.XattrAccessACL)
	list, err := acl.Parse(value)
	return err == nil && list.Allows(v.caller.Uid, v.caller.Gids, dir.Mode, dir.Uid, dir.Gid, rights)
}

// MayList implements [find.Rights].
func (v viewer) MayList(dir *wire.Inode, xattrs *wire.Xattrs) bool {
	return v.may(dir, xattrs, wire.RightRead|wire.RightExecute)
}

// MayChange implements [find.Rights].
func (v viewer) MayChange(dir *wire.Inode, xattrs *wire.Xattrs) bool {
	return v.may(dir, xattrs, wire.RightWrite|wire.RightExecute)
}

// MayUnlink implements [find.Rights].
func (v viewer) MayUnlink(e namespace.Entry) bool {
	c := v.caller
	return (v.key == nil || namespace.MayUnlink(v.key, e)) &&
		(c == nil || c.ChangesAll || e.Dir.Mode&syscall.S_ISVTX == 0 || c.Uid == e.Dir.Uid || c.Uid == e.Child.Uid)
}

// MayEnter implements [undelete.Rights].
func (v viewer) MayEnter(dir *wire.Inode, xattrs *wire.Xattrs) bool {
	return v.may(dir, xattrs, wire.RightExecute)
}

// Owns implements [undelete.Rights].
func (v viewer) Owns(n *wire.Inode) bool {
	c := v.caller
	return (v.key == nil || namespace.Owns(v.key, n)) && (c == nil || c.ChangesAll || c.Uid == n.Uid)
}

// User implements [snapshots.Rights]. A user key speaks for its own user, whichever caller it names.
func (v viewer) User() (uid uint32, admin bool) {
	switch {
	case v.key != nil && v.key.UID != 0:
		return v.key.UID, false
	case v.caller != nil:
		return v.caller.Uid, v.caller.ChangesAll
	}
	return 0, true
}
