package namespace

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// The immutable and append-only flags hold for everyone, root included. Linux would check
// them itself, but FUSE has no way to tell it that an inode has them.

var (
	errImmutable  = wire.Errorf(syscall.EPERM, "the file or folder is immutable")
	errAppendOnly = wire.Errorf(syscall.EPERM, "the file or folder is append-only")
)

// CheckFlags checks that an inode can have these flags.
func CheckFlags(n *wire.Inode, flags uint32) error {
	switch {
	case !n.IsRegular() && !n.IsDir():
		return wire.Errorf(syscall.ENOTSUP, "only files and folders have flags")
	case flags&^wire.AllFlags != 0:
		return wire.Errorf(syscall.ENOTSUP, "the flags %#x are not supported: pfs has only immutable and append-only", flags&^wire.AllFlags)
	}
	return nil
}

// CheckMutable checks that an inode may be added to. n may be nil.
func CheckMutable(n *wire.Inode) error { return CheckDespite(n, wire.FlagAppendOnly) }

// CheckUnflagged checks a change that both flags forbid. n may be nil.
func CheckUnflagged(n *wire.Inode) error { return CheckDespite(n, 0) }

// CheckDespite refuses an inode that has any flag besides those given. n may be nil.
func CheckDespite(n *wire.Inode, despite uint32) error {
	switch inTheWay := n.GetFlags() &^ despite; {
	case inTheWay&wire.FlagImmutable != 0:
		return errImmutable
	case inTheWay != 0:
		return errAppendOnly
	}
	return nil
}

// CheckUnname checks that the flags let an entry be removed or replaced, or made if it is free.
func CheckUnname(e Entry) error {
	if e.Child == nil {
		return CheckMutable(e.Dir)
	}
	if err := CheckUnflagged(e.Dir); err != nil {
		return err
	}
	return CheckUnflagged(e.Child)
}

// DespiteOfOpen returns the inode's flags that allow an open for writing with these flags of open(2).
func DespiteOfOpen(openFlags int) uint32 {
	if openFlags&(syscall.O_APPEND|syscall.O_TRUNC) == syscall.O_APPEND {
		return wire.FlagAppendOnly
	}
	return 0
}

// CheckWrite checks a write that starts at off, in a file that ends at end.
func CheckWrite(n *wire.Inode, off, end int64) error {
	if off >= end {
		return CheckMutable(n)
	}
	return CheckUnflagged(n)
}

// checkFlagsOfChange lets an append-only inode be touched, and lose its privileges to a write.
func checkFlagsOfChange(n *wire.Inode, c *wire.AttrChange) error {
	if c.Mode != nil || c.Uid != nil || c.Gid != nil || c.Size != nil || !c.Touch && (c.Atime != nil || c.Mtime != nil) {
		return CheckUnflagged(n)
	}
	return CheckMutable(n)
}

// checkFlagsOfXattr lets an append-only file lose its capabilities, as it must before a write.
func checkFlagsOfXattr(n *wire.Inode, req *wire.SetXattrRequest) error {
	if req.Remove && string(req.Xattr.Name) == wire.XattrCapability {
		return CheckMutable(n)
	}
	return CheckUnflagged(n)
}
