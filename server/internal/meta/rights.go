package meta

import (
	"syscall"

	"github.com/pfs/pfs/internal/acl"
	"github.com/pfs/pfs/internal/wire"
)

func (tx *txn) root() bool { return tx.user.UID == 0 }

// may checks the inode's mode and ACL.
func (tx *txn) may(n *wire.Inode, rights uint32) error {
	xattrs, err := tx.xattrs(n)
	if err == nil && !acl.Permits(tx.user, n, xattrs, rights) {
		err = syscall.EACCES
	}
	return err
}

// mustHave is may for a file whose rights the session may have had since it opened it.
func (tx *txn) mustHave(n *wire.Inode, rights uint32) error {
	return tx.may(n, rights&^tx.sessions[tx.request.Session].rights[n.GetIno()])
}

func (tx *txn) mustOwn(n *wire.Inode) error {
	if tx.root() || n.GetUid() == tx.user.UID {
		return nil
	}
	return syscall.EPERM
}

// reach returns an inode that the user could have come to by a path. A session
// that holds an inode did so, and keeps it as a process keeps a descriptor.
func (tx *txn) reach(ino uint64) (*wire.Inode, error) {
	n, err := tx.inode(ino)
	if err != nil || tx.root() || tx.leases.Of(ino, tx.request.Session) != wire.Lease_LEASE_NONE {
		return n, err
	}
	for at := n; at.Ino != wire.RootIno && err == nil; {
		// No inode is 0, so one without a known folder is stale.
		if at, err = tx.readInode(at.Parent); err == nil {
			err = tx.may(at, execute)
		}
	}
	return n, err
}

func (tx *txn) permitted(ino uint64, rights uint32) (*wire.Inode, error) {
	n, err := tx.reach(ino)
	if err == nil && !n.IsDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return nil, err
	}
	return n, tx.may(n, rights)
}

// visible returns an inode that the caller could have come to by a path.
func (tx *txn) visible(ino uint64) (*wire.Inode, error) {
	if tx.user == nil {
		return tx.inode(ino)
	}
	return tx.reach(ino)
}
