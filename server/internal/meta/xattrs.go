package meta

import (
	"bytes"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/acl"
	"github.com/pfs/pfs/internal/wire"
)

func (tx *txn) xattrs(n *wire.Inode) (*wire.Xattrs, error) {
	xattrs := &wire.Xattrs{}
	if !n.HasXattrs {
		return xattrs, nil
	}
	_, err := tx.get(xattrTable.key(n.Ino), xattrs)
	return xattrs, err
}

func (tx *txn) putXattrs(n *wire.Inode, xattrs *wire.Xattrs) {
	if len(xattrs.List) > 0 {
		tx.put(xattrTable.key(n.Ino), xattrs)
	} else if n.HasXattrs {
		tx.delete(xattrTable.key(n.Ino))
	}
	n.HasXattrs = len(xattrs.List) > 0
	_, n.HasCapability = xattrs.Get(wire.XattrCapability)
}

func removeXattr(xattrs *wire.Xattrs, name string) {
	xattrs.List = slices.DeleteFunc(xattrs.List, func(x *wire.Xattr) bool { return string(x.Name) == name })
}

func setXattr(xattrs *wire.Xattrs, name string, value []byte) {
	removeXattr(xattrs, name)
	xattrs.List = append(xattrs.List, &wire.Xattr{Name: []byte(name), Value: value})
}

func (tx *txn) setXattr(req *wire.SetXattrRequest) (*wire.ChangeReply, error) {
	name, value := string(req.Xattr.GetName()), req.Xattr.GetValue()
	switch {
	case name == "" || len(name) > wire.MaxXattrName:
		return nil, syscall.ERANGE
	case bytes.IndexByte(req.Xattr.Name, 0) >= 0:
		return nil, syscall.EINVAL
	case len(value) > wire.MaxXattrValue:
		return nil, syscall.E2BIG
	}
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	xattrs, err := tx.xattrs(n)
	if err != nil {
		return nil, err
	}
	_, exists := xattrs.Get(name)
	switch {
	case name == wire.XattrAccessACL || name == wire.XattrDefaultACL:
		err = setACL(n, xattrs, req)
	case exists && req.MustBeNew:
		err = syscall.EEXIST
	case !exists && (req.MustExist || req.Remove):
		err = syscall.ENODATA
	case req.Remove:
		removeXattr(xattrs, name)
	default:
		setXattr(xattrs, name, value)
	}
	if err != nil {
		return nil, err
	}
	if !req.Remove && tx.store.Full() {
		return nil, errFull
	}
	if err := checkXattrSpace(xattrs); err != nil {
		return nil, err
	}
	if err := tx.prepare(change{inode: n}); err != nil {
		return nil, err
	}
	tx.putXattrs(n, xattrs)
	tx.touch(n)
	return &wire.ChangeReply{Subject: tx.view(n, false)}, nil
}

func checkXattrSpace(xattrs *wire.Xattrs) error {
	var names, values int
	for _, x := range xattrs.List {
		names, values = names+len(x.Name)+1, values+len(x.Value)
	}
	if names > wire.MaxXattrList || names+values > wire.MaxXattrs {
		return wire.Errorf(syscall.ENOSPC, "the xattrs of one file may take %d KiB", wire.MaxXattrs>>10)
	}
	return nil
}

// setACL stores an ACL. An access ACL also sets the mode, and is stored only if
// it says more than the mode does.
func setACL(n *wire.Inode, xattrs *wire.Xattrs, req *wire.SetXattrRequest) error {
	name := string(req.Xattr.Name)
	list, err := acl.Parse(req.Xattr.Value)
	if err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	removeXattr(xattrs, name)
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
	setXattr(xattrs, name, req.Xattr.Value)
	return nil
}
