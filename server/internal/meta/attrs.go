package meta

import (
	"syscall"

	"github.com/pfs/pfs/internal/acl"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

func (tx *txn) setAttr(req *wire.SetAttrRequest) (*wire.ChangeReply, error) {
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	c := req.Change
	switch {
	case c == nil, c.Size != nil && !n.IsRegular(), c.GetSize() < 0:
		return nil, syscall.EINVAL
	case c.GetSize() > wire.MaxFileSize:
		return nil, syscall.EFBIG
	}
	if err := tx.prepare(change{inode: n}); err != nil {
		return nil, err
	}
	if err := tx.settle(n); err != nil {
		return nil, err
	}
	if err := tx.affordOwner(n, c.Uid); err != nil {
		return nil, err
	}
	tx.touch(n)
	if c.Size != nil {
		if err := tx.truncate(n, *c.Size); err != nil {
			return nil, err
		}
		n.Mtime = n.Ctime
	}
	if err := tx.changeAttrs(n, c); err != nil {
		return nil, err
	}
	return &wire.ChangeReply{Subject: tx.view(n, false)}, nil
}

func (tx *txn) truncate(n *wire.Inode, size int64) error {
	data, err := tx.inlineData(n)
	if err != nil {
		return err
	}
	if int64(len(data)) > size {
		tx.putRaw(dataTable.key(n.Ino), data[:size])
	}
	if !n.Inline && size <= n.Size {
		pattern, err := striping.New(n.Layout.Value())
		if err != nil {
			return err
		}
		tx.cut(n, pattern, size)
	}
	n.Size = size
	return nil
}

// changeAttrs applies all of a change but its size.
func (tx *txn) changeAttrs(n *wire.Inode, c *wire.AttrChange) error {
	xattrs, err := tx.xattrs(n)
	if err != nil {
		return err
	}
	if c.DropPrivileges {
		n.Mode = wire.Unprivileged(n.Mode)
	}
	if c.Mode != nil {
		n.Mode = n.Type() | *c.Mode&0o7777
		if value, ok := xattrs.Get(wire.XattrAccessACL); ok {
			access, err := acl.Parse(value)
			if err != nil {
				return err
			}
			setXattr(xattrs, wire.XattrAccessACL, access.WithMode(n.Mode).Bytes())
			tx.putXattrs(n, xattrs)
		}
	}
	if n.HasCapability && !n.IsDir() && (c.Uid != nil || c.Gid != nil || c.Size != nil) {
		removeXattr(xattrs, wire.XattrCapability)
		tx.putXattrs(n, xattrs)
	}
	assign(&n.Uid, c.Uid)
	assign(&n.Gid, c.Gid)
	assign(&n.Atime, c.Atime)
	assign(&n.Mtime, c.Mtime)
	return nil
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
