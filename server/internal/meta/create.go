package meta

import (
	"bytes"
	"syscall"

	"github.com/pfs/pfs/internal/acl"
	"github.com/pfs/pfs/internal/wire"
)

// errFull refuses what would make the store grow.
var errFull = wire.Errorf(syscall.ENOSPC, "the metadata server's disk is full: remove files, or free space on that disk")

func (tx *txn) create(req *wire.CreateRequest) (*wire.ChangeReply, error) {
	if err := checkCreate(req); err != nil {
		return nil, err
	}
	var p place
	var err error
	unnamed := len(req.Name.GetName()) == 0
	if unnamed {
		p.dir, err = tx.folder(req.Name.GetDir())
	} else {
		p, err = tx.findFree(req.Name)
	}
	if err != nil {
		return nil, err
	}
	if tx.store.Full() {
		return nil, errFull
	}
	if err := tx.affordNew(p.dir, req.Uid); err != nil {
		return nil, err
	}
	mode, xattrs, err := tx.inherit(p.dir, req.Mode, req.Umask)
	if err != nil {
		return nil, err
	}
	layout, groups, err := tx.layoutOfNew(p.dir, req)
	if err != nil {
		return nil, err
	}
	if !unnamed {
		if err := tx.prepare(change{inode: p.dir}); err != nil {
			return nil, err
		}
	}

	n := tx.newInode(mode, req.Uid, req.Gid)
	if p.dir.Mode&syscall.S_ISGID != 0 {
		n.Gid = p.dir.Gid
	}
	n.Layout, n.Groups, n.Rdev = layout, groups, req.Rdev
	n.Tree = tx.ledger.limiting(p.dir.Tree)
	n.Target, n.Size = req.Target, int64(len(req.Target))
	tx.putXattrs(n, xattrs)
	tx.countFile(n, 1)
	lease := wire.Lease_LEASE_READ
	switch n.Type() {
	case syscall.S_IFDIR:
		n.Nlink = 2
	case syscall.S_IFREG:
		n.Inline, n.ObjectsOf, lease = true, tx.names.of(n.Ino), wire.Lease_LEASE_EXCLUSIVE
	}
	if unnamed {
		n.Nlink, n.Unnamed = 0, true
		tx.orphan(n)
	} else {
		tx.attach(p, n)
	}
	return &wire.ChangeReply{Subject: tx.grant(n, lease, true), Dir: tx.view(p.dir, false)}, nil
}

func checkCreate(req *wire.CreateRequest) error {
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

func (tx *txn) newInode(mode, uid, gid uint32) *wire.Inode {
	now := tx.now.UnixNano()
	n := &wire.Inode{Ino: tx.super.NextIno, Version: 1, Mode: mode, Uid: uid, Gid: gid, Nlink: 1, Atime: now, Mtime: now, Ctime: now, Btime: now}
	tx.inodes = append(tx.inodes, openInode{Inode: n, changed: true})
	tx.super.NextIno++
	tx.super.Inodes++
	tx.put(superTable.key(), tx.super)
	return n
}

// inherit returns the mode and xattrs of a new inode in dir. A default ACL
// takes the place of the umask.
func (tx *txn) inherit(dir *wire.Inode, mode, umask uint32) (uint32, *wire.Xattrs, error) {
	kind, xattrs := mode&syscall.S_IFMT, &wire.Xattrs{}
	mode &= syscall.S_IFMT | 0o7777
	switch kind {
	case syscall.S_IFLNK:
		return kind | 0o777, xattrs, nil
	case syscall.S_IFDIR:
		mode |= dir.Mode & syscall.S_ISGID
	}
	ofDir, err := tx.xattrs(dir)
	if err != nil {
		return 0, nil, err
	}
	value, ok := ofDir.Get(wire.XattrDefaultACL)
	if !ok {
		return mode &^ (umask & 0o777), xattrs, nil
	}
	defaults, err := acl.Parse(value)
	if err != nil {
		return 0, nil, err
	}
	mode &^= 0o777 &^ defaults.Mode()
	if defaults.Extended() {
		setXattr(xattrs, wire.XattrAccessACL, defaults.WithMode(mode).Bytes())
	}
	if kind == syscall.S_IFDIR {
		setXattr(xattrs, wire.XattrDefaultACL, value)
	}
	return mode, xattrs, nil
}
