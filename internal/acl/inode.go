package acl

import (
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

// Permits reports whether a user has all the rights to an inode with these xattrs.
// Root has all but to run what nobody may, which is the kernel's to refuse.
func Permits(u *auth.User, n *wire.Inode, xattrs *wire.Xattrs, rights uint32) bool {
	value, _ := xattrs.Get(wire.XattrAccessACL)
	list, err := Parse(value)
	return u.UID == 0 || err == nil && list.allows(u.UID, u.GIDs, n.Mode, n.Uid, n.Gid, rights)
}
