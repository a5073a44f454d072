package access

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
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

// Creator returns whose a new file would be if that process made it with the user's key, or
// with the cluster key if u is nil. It is nil if that is not known.
func Creator(u *auth.User, process *wire.Creator) *wire.Creator {
	switch {
	case u == nil || u.UID == 0:
		return process
	case process != nil && u.InGroup(process.Gid):
		return &wire.Creator{Uid: u.UID, Gid: process.Gid}
	}
	return &wire.Creator{Uid: u.UID, Gid: u.GIDs[0]}
}
