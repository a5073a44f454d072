package namespace

import (
	"syscall"

	"github.com/pfs/pfs/internal/namespace/acl"
	"github.com/pfs/pfs/internal/wire"
)

// Unprivileged returns mode without the bits that a write or a change of owner
// clears. Set-group-ID without group execute confers nothing, so it stays if the
// caller is in the group.
func Unprivileged(mode uint32) uint32 {
	if mode&syscall.S_IXGRP != 0 {
		mode &^= syscall.S_ISGID
	}
	return mode &^ syscall.S_ISUID
}

// AfterDrop returns what is left of a mode when a change drops privileges, if it does.
func AfterDrop(mode uint32, c *wire.AttrChange) uint32 {
	switch {
	case !c.DropPrivileges:
		return mode
	case c.DropSetgid:
		return mode &^ (syscall.S_ISUID | syscall.S_ISGID)
	}
	return Unprivileged(mode)
}

// Inheritance is what a new inode starts with.
type Inheritance struct {
	Mode, GID uint32
	Xattrs    *wire.Xattrs
}

// Inherit works out the mode, group and xattrs of a new inode in a folder that has
// the xattrs ofDir. A default ACL takes the place of the umask.
func Inherit(dir *wire.Inode, ofDir *wire.Xattrs, req *wire.CreateRequest) (Inheritance, error) {
	kind := req.Mode & syscall.S_IFMT
	in := Inheritance{Mode: kind | req.Mode&0o7777, GID: req.Gid, Xattrs: &wire.Xattrs{}}
	if dir.Mode&syscall.S_ISGID != 0 {
		in.GID = dir.Gid
	}
	switch kind {
	case syscall.S_IFLNK:
		in.Mode = kind | 0o777
		return in, nil
	case syscall.S_IFDIR:
		in.Mode |= dir.Mode & syscall.S_ISGID
	}
	value, ok := ofDir.Get(wire.XattrDefaultACL)
	if !ok {
		in.Mode &^= req.Umask & 0o777
		return in, nil
	}
	defaults, err := acl.Parse(value)
	if err != nil {
		return in, err
	}
	in.Mode &^= 0o777 &^ defaults.Mode()
	if defaults.Extended() {
		putXattr(in.Xattrs, wire.XattrAccessACL, defaults.WithMode(in.Mode).Bytes())
	}
	if kind == syscall.S_IFDIR {
		putXattr(in.Xattrs, wire.XattrDefaultACL, value)
	}
	return in, nil
}

// CheckChange checks a change of attributes, whoever asks for it.
func CheckChange(n *wire.Inode, c *wire.AttrChange) error {
	switch {
	case c == nil, c.Size != nil && !n.IsRegular(), c.GetSize() < 0:
		return syscall.EINVAL
	case c.GetSize() > wire.MaxFileSize:
		return syscall.EFBIG
	}
	return checkFlagsOfChange(n, c)
}

// ApplyChange applies all of a change but its size to an inode and its xattrs, and
// reports whether the xattrs have changed.
func ApplyChange(n *wire.Inode, xattrs *wire.Xattrs, c *wire.AttrChange) (xattrsChanged bool, err error) {
	n.Mode = AfterDrop(n.Mode, c)
	if c.Mode != nil {
		n.Mode = n.Type() | *c.Mode&0o7777
		if value, ok := xattrs.Get(wire.XattrAccessACL); ok {
			list, err := acl.Parse(value)
			if err != nil {
				return false, err
			}
			putXattr(xattrs, wire.XattrAccessACL, list.WithMode(n.Mode).Bytes())
			xattrsChanged = true
		}
	}
	if n.HasCapability && !n.IsDir() && (c.Uid != nil || c.Gid != nil || c.Size != nil || c.DropPrivileges) {
		RemoveXattr(xattrs, wire.XattrCapability)
		xattrsChanged = true
	}
	assign(&n.Uid, c.Uid)
	assign(&n.Gid, c.Gid)
	assign(&n.Atime, c.Atime)
	assign(&n.Mtime, c.Mtime)
	return xattrsChanged, nil
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
