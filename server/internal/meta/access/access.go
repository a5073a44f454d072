// Package access holds the requests of a user key to what Linux would allow that user, and
// takes from the replies what the user may not see. It has no state: the rights that a session
// has opened files with are kept in package sessions.
//
// The cluster key is not checked here. A mount that has it leaves that to the kernel. So a
// rule that holds for everyone, root included, belongs in package ops. Who may set an inode's flags,
// and how those bind a user key, is in flags.go.
package access

import (
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

const (
	read    = wire.RightRead
	write   = wire.RightWrite
	execute = wire.RightExecute
)

// Run runs an operation. For a user key it holds both the request and the reply to the user's
// rights. key signs the capabilities that the user shows to the I/O servers.
func Run[Q, R proto.Message](tx *files.Tx, key auth.Key, req Q, op func(*files.Tx, Q) (R, error)) (reply R, err error) {
	if tx.User == nil {
		return op(tx, req)
	}
	u := user{tx}
	if tx.Call.Leases() >= wire.MaxUserLeases && u.takesLease(req) {
		return reply, wire.Errorf(syscall.ENFILE, "a user's session may hold %d inodes: give it less memory", wire.MaxUserLeases)
	}
	if err := u.permit(req); err != nil {
		return reply, err
	}
	if reply, err = op(tx, req); err == nil {
		u.present(req, reply, key)
	}
	return reply, err
}

// Visible returns an inode that the caller could have come to by a path.
func Visible(tx *files.Tx, ino uint64) (*wire.Inode, error) {
	if tx.User == nil {
		return tx.Inodes.Get(ino)
	}
	return user{tx}.reach(ino)
}

// Check checks the caller's rights by the inode's mode and ACL.
func Check(tx *files.Tx, n *wire.Inode, rights uint32) error {
	if tx.User == nil {
		return nil
	}
	return user{tx}.may(n, rights)
}

// MayRead reports whether the calling session may be shown a file's content.
func MayRead(tx *files.Tx, n *wire.Inode) bool {
	return tx.User == nil || user{tx}.mustHave(n, read) == nil
}

// A user is an attempt whose caller has a user key.
type user struct{ tx *files.Tx }

func (u user) root() bool { return u.tx.User.UID == 0 }

// may checks the inode's mode and ACL.
func (u user) may(n *wire.Inode, rights uint32) error {
	xattrs, err := u.tx.Inodes.Xattrs(n)
	if err == nil && !namespace.Permits(u.tx.User, n, xattrs, rights) {
		err = syscall.EACCES
	}
	return err
}

// mustHave is may for a file whose rights the session may have had since it opened it.
func (u user) mustHave(n *wire.Inode, rights uint32) error {
	return u.may(n, rights&^u.tx.Call.Rights(n.GetIno()))
}

func (u user) mustOwn(n *wire.Inode) error {
	if namespace.Owns(u.tx.User, n) {
		return nil
	}
	return syscall.EPERM
}

// reach returns an inode that the user could have come to by a path. A session that holds an
// inode did so, and keeps it as a process keeps a descriptor.
func (u user) reach(ino uint64) (*wire.Inode, error) {
	n, err := u.tx.Inodes.Get(ino)
	if err != nil || u.root() || u.tx.Call.Lease(ino) != wire.Lease_LEASE_NONE {
		return n, err
	}
	for at := n; at.Ino != wire.RootIno && err == nil; {
		// No inode is 0, so one without a known folder is stale.
		if at, err = u.tx.Inodes.Read(at.Parent); err == nil {
			err = u.may(at, execute)
		}
	}
	return n, err
}

// folder returns a folder that the user can reach and has the rights to.
func (u user) folder(ino uint64, rights uint32) (*wire.Inode, error) {
	n, err := u.reach(ino)
	if err == nil && !n.IsDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return nil, err
	}
	return n, u.may(n, rights)
}

// takesLease is false for the requests that an open file needs to save its writes and let go.
func (u user) takesLease(request proto.Message) bool {
	switch req := request.(type) {
	case *wire.CommitRequest, *wire.AllowRequest, *wire.LockRequest:
		return false
	case *wire.AcquireRequest:
		return u.tx.Call.Lease(req.Ino) == wire.Lease_LEASE_NONE
	}
	return true
}
