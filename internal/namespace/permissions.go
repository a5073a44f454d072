package namespace

import (
	"syscall"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/namespace/acl"
	"github.com/pfs/pfs/internal/wire"
)

// Permits reports whether a user has all the rights to an inode with these xattrs.
// Root has every right here. Only the kernel refuses root a program that nobody may run.
func Permits(u *auth.User, n *wire.Inode, xattrs *wire.Xattrs, rights uint32) bool {
	value, _ := xattrs.Get(wire.XattrAccessACL)
	list, err := acl.Parse(value)
	return u.UID == 0 || err == nil && list.Allows(u.UID, u.GIDs, n.Mode, n.Uid, n.Gid, rights)
}

// Owns reports whether a user may do what only the inode's owner may.
func Owns(u *auth.User, n *wire.Inode) bool { return u.UID == 0 || n.GetUid() == u.UID }

// MayUnlink reports whether the sticky bit lets a user, who may write to the folder,
// remove or replace the entry.
func MayUnlink(u *auth.User, e Entry) bool {
	return e.Child == nil || e.Dir.Mode&syscall.S_ISVTX == 0 || Owns(u, e.Dir) || Owns(u, e.Child)
}

// MayLink follows fs.protected_hardlinks: a user may link to another's inode only if
// it is a regular file without privileges that the user can read and write.
func MayLink(u *auth.User, n *wire.Inode, xattrs *wire.Xattrs) bool {
	return Owns(u, n) || n.IsRegular() && Unprivileged(n.Mode) == n.Mode && Permits(u, n, xattrs, wire.RightRead|wire.RightWrite)
}
