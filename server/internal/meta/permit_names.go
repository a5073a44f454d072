package meta

import (
	"cmp"
	"syscall"

	"github.com/pfs/pfs/internal/acl"
	"github.com/pfs/pfs/internal/wire"
)

// permitEntry checks that the user may remove or replace a name, or make it if it is free.
func (tx *txn) permitEntry(name *wire.Name) (place, error) {
	dir, err := tx.permitted(name.GetDir(), write|execute)
	if err != nil {
		return place{}, err
	}
	p, err := tx.find(name)
	if err == nil && p.child != nil && dir.Mode&syscall.S_ISVTX != 0 && tx.mustOwn(dir) != nil {
		err = tx.mustOwn(p.child)
	}
	return p, err
}

// permitOld is permitEntry for a name that must exist. That it doesn't is said first.
func (tx *txn) permitOld(name *wire.Name) (place, error) {
	if _, err := tx.permitted(name.GetDir(), execute); err != nil {
		return place{}, err
	}
	if p, err := tx.find(name); err != nil || p.child == nil {
		return p, cmp.Or[error](err, syscall.ENOENT)
	}
	return tx.permitEntry(name)
}

// permitNew checks that the user may make a name. That it exists is said first.
func (tx *txn) permitNew(name *wire.Name) (*wire.Inode, error) {
	dir, err := tx.permitted(name.GetDir(), execute)
	if err == nil && len(name.Name) > 0 {
		_, err = tx.findFree(name)
	}
	if err != nil {
		return nil, err
	}
	return dir, tx.may(dir, write)
}

func (tx *txn) permitCreate(req *wire.CreateRequest) error {
	dir, err := tx.permitNew(req.Name)
	if err != nil || tx.root() {
		return err
	}
	kind := req.Mode & syscall.S_IFMT
	if kind == syscall.S_IFCHR || kind == syscall.S_IFBLK {
		return syscall.EPERM
	}
	if req.Uid = tx.user.UID; !tx.user.InGroup(req.Gid) {
		req.Gid = tx.user.GIDs[0]
	}
	if kind == syscall.S_IFDIR || dir.Mode&syscall.S_ISGID != 0 && !tx.user.InGroup(dir.Gid) {
		req.Mode &^= syscall.S_ISGID
	}
	return nil
}

// permitLink follows fs.protected_hardlinks.
func (tx *txn) permitLink(req *wire.LinkRequest) error {
	n, err := tx.reach(req.Ino)
	if err != nil {
		return err
	}
	if _, err := tx.permitNew(req.Name); err != nil || tx.mustOwn(n) == nil {
		return err
	}
	xattrs, err := tx.xattrs(n)
	if err == nil && (!n.IsRegular() || wire.Unprivileged(n.Mode) != n.Mode || !acl.Permits(tx.user, n, xattrs, read|write)) {
		err = syscall.EPERM
	}
	return err
}

func (tx *txn) permitRename(req *wire.RenameRequest) error {
	from, err := tx.permitOld(req.From)
	if err != nil {
		return err
	}
	to, err := tx.permitEntry(req.To)
	if err != nil || from.dir == to.dir {
		return err
	}
	// A folder that moves to another has its ".." rewritten.
	if from.child.IsDir() {
		err = tx.may(from.child, write)
	}
	if err == nil && req.Exchange && to.child != nil && to.child.IsDir() {
		err = tx.may(to.child, write)
	}
	return err
}
