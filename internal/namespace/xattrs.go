package namespace

import (
	"bytes"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/namespace/acl"
	"github.com/pfs/pfs/internal/wire"
)

// CheckXattr checks the name of an xattr and the size of its value.
func CheckXattr(x *wire.Xattr) error {
	switch name := x.GetName(); {
	case len(name) == 0 || len(name) > wire.MaxXattrName:
		return syscall.ERANGE
	case bytes.IndexByte(name, 0) >= 0:
		return syscall.EINVAL
	case len(x.Value) > wire.MaxXattrValue:
		return syscall.E2BIG
	}
	return nil
}

// CheckXattrSpace checks that all the xattrs of one inode fit.
func CheckXattrSpace(xattrs *wire.Xattrs) error {
	var names, values int
	for _, x := range xattrs.List {
		names, values = names+len(x.Name)+1, values+len(x.Value)
	}
	if names > wire.MaxXattrList || names+values > wire.MaxXattrs {
		return wire.Errorf(syscall.ENOSPC, "the xattrs of one file may take %d KiB", wire.MaxXattrs>>10)
	}
	return nil
}

// ApplyXattr sets or removes one of an inode's xattrs. An access ACL also changes the mode.
func ApplyXattr(n *wire.Inode, xattrs *wire.Xattrs, req *wire.SetXattrRequest) error {
	if err := checkFlagsOfXattr(n, req); err != nil {
		return err
	}
	name := string(req.Xattr.Name)
	switch _, exists := xattrs.Get(name); {
	case name == wire.XattrAccessACL || name == wire.XattrDefaultACL:
		return applyACL(n, xattrs, req)
	case exists && req.MustBeNew:
		return syscall.EEXIST
	case !exists && (req.MustExist || req.Remove):
		return syscall.ENODATA
	case req.Remove:
		RemoveXattr(xattrs, name)
	default:
		putXattr(xattrs, name, req.Xattr.Value)
	}
	return nil
}

// applyACL keeps an access ACL only if it says more than the mode does.
func applyACL(n *wire.Inode, xattrs *wire.Xattrs, req *wire.SetXattrRequest) error {
	name := string(req.Xattr.Name)
	list, err := acl.Parse(req.Xattr.Value)
	if err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	RemoveXattr(xattrs, name)
	switch {
	case req.Remove || list.Empty():
		return nil
	case name == wire.XattrDefaultACL && !n.IsDir():
		return syscall.EACCES
	case name == wire.XattrAccessACL:
		n.Mode = n.Mode&^0o777 | list.Mode()
		if req.DropSetgid {
			n.Mode &^= syscall.S_ISGID
		}
		if !list.Extended() {
			return nil
		}
	}
	putXattr(xattrs, name, req.Xattr.Value)
	return nil
}

// RemoveXattr takes an xattr out of the list, if it is there.
func RemoveXattr(xattrs *wire.Xattrs, name string) {
	xattrs.List = slices.DeleteFunc(xattrs.List, func(x *wire.Xattr) bool { return string(x.Name) == name })
}

func putXattr(xattrs *wire.Xattrs, name string, value []byte) {
	RemoveXattr(xattrs, name)
	xattrs.List = append(xattrs.List, &wire.Xattr{Name: []byte(name), Value: value})
}
