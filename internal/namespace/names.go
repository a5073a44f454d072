package namespace

import (
	"bytes"
	"cmp"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// An Entry is a name in a folder. Child is nil if the name is free.
type Entry struct{ Dir, Child *wire.Inode }

// CheckName refuses what can't be the name of an entry.
func CheckName(name string) error {
	switch {
	case len(name) > wire.MaxName:
		return syscall.ENAMETOOLONG
	case name == "", name == ".", name == "..", strings.ContainsAny(name, "/\x00"):
		return syscall.EINVAL
	}
	return nil
}

// CheckFree checks that a new entry can go there.
func CheckFree(e Entry) error {
	switch {
	case e.Child != nil:
		return syscall.EEXIST
	case e.Dir.Nlink == 0:
		return syscall.ENOENT
	}
	return nil
}

// CheckCreate checks the type and the link target of a new inode. Only a regular
// file may be made without a name.
func CheckCreate(req *wire.CreateRequest) error {
	kind := req.Mode & syscall.S_IFMT
	switch kind {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK, syscall.S_IFIFO, syscall.S_IFSOCK, syscall.S_IFCHR, syscall.S_IFBLK:
	default:
		return syscall.EINVAL
	}
	switch {
	case len(req.Target) > wire.MaxTarget:
		return syscall.ENAMETOOLONG
	case kind == syscall.S_IFLNK && len(req.Target) == 0:
		return syscall.ENOENT
	case kind != syscall.S_IFLNK && len(req.Target) > 0, bytes.IndexByte(req.Target, 0) >= 0,
		kind != syscall.S_IFREG && len(req.Name.GetName()) == 0:
		return syscall.EINVAL
	}
	return nil
}

// CheckLink checks that an inode can be given one more name.
func CheckLink(n *wire.Inode) error {
	switch {
	case n.IsDir():
		return syscall.EPERM
	case n.Nlink == 0 && !n.Unnamed:
		return syscall.ENOENT
	case n.Nlink >= wire.MaxLinks:
		return syscall.EMLINK
	}
	return CheckUnflagged(n)
}

// CheckRemove checks that an entry can be removed by a caller who expects a folder or does not.
func CheckRemove(e Entry, folder bool) error {
	n := e.Child
	switch flagged := CheckUnname(e); {
	case n == nil:
		return syscall.ENOENT
	case flagged != nil:
		return flagged
	case folder && !n.IsDir():
		return syscall.ENOTDIR
	case !folder && n.IsDir():
		return syscall.EISDIR
	case folder && n.Size > 0:
		return syscall.ENOTEMPTY
	case n.HasSnapshots:
		return wire.Errorf(syscall.ENOTEMPTY, "the folder has snapshots: delete them first")
	}
	return nil
}

// CheckRename checks a rename between two entries. It calls folder for the folders
// above them, and passes on its errors.
func CheckRename(req *wire.RenameRequest, from, to Entry, folder func(ino uint64) (*wire.Inode, error)) error {
	switch {
	case req.Exchange && (req.NoReplace || req.Whiteout != nil):
		return syscall.EINVAL
	case from.Child == nil, to.Dir.Nlink == 0, req.Exchange && to.Child == nil:
		return syscall.ENOENT
	case req.NoReplace && to.Child != nil:
		return syscall.EEXIST
	case from.Child.Ino == to.Child.GetIno():
		return nil
	}
	if err := checkCycle(from.Child, to.Dir, folder); err != nil {
		return err
	}
	if err := cmp.Or(CheckUnname(from), CheckUnname(to)); err != nil {
		return err
	}
	if req.Exchange {
		return checkCycle(to.Child, from.Dir, folder)
	}
	if to.Child != nil {
		return CheckRemove(to, from.Child.IsDir())
	}
	return nil
}

// checkCycle refuses to move a folder into itself or below itself.
func checkCycle(moved, into *wire.Inode, folder func(ino uint64) (*wire.Inode, error)) (err error) {
	if !moved.IsDir() || moved.Parent == into.Ino {
		return nil
	}
	for into.Ino != moved.Ino {
		if into.Ino == wire.RootIno {
			return nil
		}
		if into, err = folder(into.Parent); err != nil {
			return err
		}
	}
	return syscall.EINVAL
}
