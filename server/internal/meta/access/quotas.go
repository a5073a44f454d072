package access

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// MaySeeQuota checks that a subject which is not an inode is the user, one of the user's groups,
// or a default. u is nil for the cluster key.
func MaySeeQuota(u *auth.User, subject *wire.QuotaSubject) error {
	if u == nil || u.UID == 0 {
		return nil
	}
	foreign := func(gid uint32) bool { return !u.InGroup(gid) }
	switch {
	case subject.Kind == wire.QuotaKind_QUOTA_KIND_USER_OR_TREE && subject.Uid != u.UID:
		return wire.Errorf(syscall.EACCES, "a user key shows only its own user's quota: use the cluster key")
	case subject.Kind == wire.QuotaKind_QUOTA_KIND_GROUP && foreign(subject.Gid), slices.ContainsFunc(subject.Groups, foreign):
		return wire.Errorf(syscall.EACCES, "only its members may see a group's quota: use the cluster key")
	}
	return nil
}

// CreatorIn returns whose a new file would be if that process made it at an inode, or nil if that
// is not known. A user key learns of a setgid folder's group only if its user is a member, or may
// make files there.
func CreatorIn(tx *files.Tx, n *wire.Inode, process *wire.Creator) *wire.Creator {
	c := creator(tx.User, process)
	if c == nil || !n.IsDir() || n.Mode&syscall.S_ISGID == 0 {
		return c
	}
	if tx.User != nil && !tx.User.InGroup(n.Gid) && Check(tx, n, write|execute) != nil {
		return c
	}
	return &wire.Creator{Uid: c.Uid, Gid: n.Gid}
}

// creator returns whose a new file would be if that process made it with the user's key, or
// with the cluster key if u is nil. It is nil if that is not known.
func creator(u *auth.User, process *wire.Creator) *wire.Creator {
	switch {
	case u == nil || u.UID == 0:
		return process
	case process != nil && u.InGroup(process.Gid):
		return &wire.Creator{Uid: u.UID, Gid: process.Gid}
	}
	return &wire.Creator{Uid: u.UID, Gid: u.GIDs[0]}
}
