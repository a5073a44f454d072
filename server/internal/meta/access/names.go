package access

import (
	"cmp"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// permitEntry checks that the user may remove or replace a name, or make it if it is free.
func (u user) permitEntry(name *wire.Name) (inodes.Place, error) {
	if _, err := u.folder(name.GetDir(), write|execute); err != nil {
		return inodes.Place{}, err
	}
	p, err := u.tx.Inodes.Find(name)
	if err == nil && !namespace.MayUnlink(u.tx.User, p.Entry) {
		err = syscall.EPERM
	}
	return p, err
}

// permitOld is permitEntry for a name that must exist. ENOENT comes before EACCES.
func (u user) permitOld(name *wire.Name) (inodes.Place, error) {
	if _, err := u.folder(name.GetDir(), execute); err != nil {
		return inodes.Place{}, err
	}
	if p, err := u.tx.Inodes.Find(name); err != nil || p.Child == nil {
		return p, cmp.Or[error](err, syscall.ENOENT)
	}
	return u.permitEntry(name)
}

// permitNew checks that the user may make a name. EEXIST comes before EACCES.
func (u user) permitNew(name *wire.Name) (*wire.Inode, error) {
	dir, err := u.folder(name.GetDir(), execute)
	if err == nil && len(name.Name) > 0 {
		_, err = u.tx.Inodes.FindFree(name)
	}
	if err != nil {
		return nil, err
	}
	return dir, u.may(dir, write)
}

func (u user) permitCreate(req *wire.CreateRequest) error {
	dir, err := u.permitNew(req.Name)
	if err != nil || u.root() {
		return err
	}
	kind := req.Mode & syscall.S_IFMT
	if kind == syscall.S_IFCHR && (!req.Whiteout || req.Rdev != 0) || kind == syscall.S_IFBLK {
		return syscall.EPERM
	}
	req.Uid, req.Gid = u.ownerOfNew(req.Gid)
	if kind == syscall.S_IFDIR || dir.Mode&syscall.S_ISGID != 0 && !u.tx.User.InGroup(dir.Gid) {
		req.Mode &^= syscall.S_ISGID
	}
	return nil
}

// ownerOfNew returns whom a new inode belongs to, if the user has asked for that group.
func (u user) ownerOfNew(asked uint32) (uid, gid uint32) {
	if u.tx.User.InGroup(asked) {
		return u.tx.User.UID, asked
	}
	return u.tx.User.UID, u.tx.User.GIDs[0]
}

func (u user) permitLink(req *wire.LinkRequest) error {
	n, err := u.reach(req.Ino)
	if err != nil {
		return err
	}
	if _, err := u.permitNew(req.Name); err != nil || u.mustOwn(n) == nil {
		return err
	}
	xattrs, err := u.tx.Inodes.Xattrs(n)
	if err == nil && !namespace.MayLink(u.tx.User, n, xattrs) {
		err = syscall.EPERM
	}
	return err
}

func (u user) permitRename(req *wire.RenameRequest) error {
	from, err := u.permitOld(req.From)
	if err != nil {
		return err
	}
	if w := req.Whiteout; w != nil && !u.root() {
		w.Uid, w.Gid = u.ownerOfNew(w.Gid)
	}
	to, err := u.permitEntry(req.To)
	if err != nil || from.Dir == to.Dir {
		return err
	}
	// A folder that moves to another has its ".." rewritten.
	if from.Child.IsDir() {
		err = u.may(from.Child, write)
	}
	if err == nil && req.Exchange && to.Child != nil && to.Child.IsDir() {
		err = u.may(to.Child, write)
	}
	return err
}
