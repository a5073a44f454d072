package ops

import (
	"cmp"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

func (s *Service) setAttr(tx *files.Tx, req *wire.SetAttrRequest) (*wire.ChangeReply, error) {
	apply := s.applyAttrs
	if req.OnlyWithParity {
		apply = s.emptyWithParity
	}
	n, err := apply(tx, req)
	if err != nil {
		return nil, err
	}
	return &wire.ChangeReply{Subject: s.Views.Free(tx, n, false)}, nil
}

func (s *Service) applyAttrs(tx *files.Tx, req *wire.SetAttrRequest) (*wire.Inode, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	c := req.Change
	if err := namespace.CheckChange(n, c); err != nil {
		return nil, err
	}
	if c.Size != nil && n.Parity != nil {
		return nil, errHasParity(n)
	}
	if err := tx.Call.RecallInode(n); err != nil {
		return nil, err
	}
	if err := tx.Settle(n); err != nil {
		return nil, err
	}
	if err := s.Quotas.Enforcer.CheckOwner(tx.Tx, n, c); err != nil {
		return nil, err
	}
	if s.Views.Metered(tx) {
		if err := s.Quotas.Meter.CheckInlineSize(tx.Tx, n, c.GetSize()); err != nil {
			return nil, err
		}
	}
	tx.Inodes.Touch(n)
	if c.Size != nil {
		if err := tx.Truncate(n, *c.Size); err != nil {
			return nil, err
		}
		n.Mtime = n.Ctime
	}
	return n, changeAttrs(tx, n, c)
}

// changeAttrs applies all of a change but its size.
func changeAttrs(tx *files.Tx, n *wire.Inode, c *wire.AttrChange) error {
	xattrs, err := tx.Inodes.Xattrs(n)
	if err != nil {
		return err
	}
	if c.Atime != nil {
		tx.Inodes.Save(n)
		n.AtimeVersion = n.Version
	}
	changed, err := namespace.ApplyChange(n, xattrs, c)
	if changed {
		err = cmp.Or(err, tx.Inodes.PutXattrs(n, xattrs))
	}
	return err
}

func (s *Service) setXattr(tx *files.Tx, req *wire.SetXattrRequest) (*wire.ChangeReply, error) {
	if err := namespace.CheckXattr(req.Xattr); err != nil {
		return nil, err
	}
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	xattrs, err := tx.Inodes.Xattrs(n)
	if err != nil {
		return nil, err
	}
	if err := namespace.ApplyXattr(n, xattrs, req); err != nil {
		return nil, err
	}
	if !req.Remove && s.full() {
		return nil, s.WhyFull()
	}
	if err := namespace.CheckXattrSpace(xattrs); err != nil {
		return nil, err
	}
	if err := tx.Call.RecallInode(n); err != nil {
		return nil, err
	}
	if err := tx.Inodes.PutXattrs(n, xattrs); err != nil {
		return nil, err
	}
	tx.Inodes.Touch(n)
	return &wire.ChangeReply{Subject: s.Views.Free(tx, n, false)}, nil
}
