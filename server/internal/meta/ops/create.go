package ops

import (
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// Create makes an inode. A regular file may be made without a name, and linked later.
func (s *Service) Create(tx *files.Tx, req *wire.CreateRequest) (*wire.ChangeReply, error) {
	if err := namespace.CheckCreate(req); err != nil {
		return nil, err
	}
	var p inodes.Place
	var err error
	unnamed := len(req.Name.GetName()) == 0
	if unnamed {
		p.Dir, err = tx.Inodes.GetFolder(req.Name.GetDir())
	} else {
		p, err = tx.Inodes.FindFree(req.Name)
	}
	if err == nil && (!unnamed || !req.Donor) {
		err = namespace.CheckMutable(p.Dir)
	}
	if err != nil {
		return nil, err
	}
	return s.createAt(tx, p, req)
}

// createAt makes an inode, which takes the place from whatever has it.
func (s *Service) createAt(tx *files.Tx, p inodes.Place, req *wire.CreateRequest) (*wire.ChangeReply, error) {
	unnamed := p.Name == nil
	if s.full() {
		return nil, s.WhyFull()
	}
	inherited, err := inherit(tx, p.Dir, req)
	if err != nil {
		return nil, err
	}
	if err := s.Quotas.Enforcer.CheckNew(tx.Tx, p.Dir, req.Uid, inherited.GID); err != nil {
		return nil, err
	}
	placed, groups, err := s.layoutOfNew(tx, p.Dir, req)
	if err == nil && !unnamed {
		err = tx.Call.RecallInode(p.Dir)
	}
	if err != nil {
		return nil, err
	}

	n := tx.Inodes.New(inherited.Mode, req.Uid, inherited.GID)
	n.Layout, n.Groups, n.Rdev = placed, groups, req.Rdev
	n.Tree = s.Quotas.Trees.Limiting(p.Dir.Tree)
	n.Target, n.Size = req.Target, int64(len(req.Target))
	tx.Inodes.PutXattrs(n, inherited.Xattrs)
	granted := wire.Lease_LEASE_READ
	if n.IsRegular() {
		n.Inline, n.ObjectsOf, granted = true, s.Numbers.ObjectsOf(n.Ino), wire.Lease_LEASE_EXCLUSIVE
	}
	if unnamed {
		n.Nlink, n.Unnamed = 0, true
		tx.Inodes.Orphan(n)
	} else {
		tx.Inodes.Attach(p, n)
	}
	return &wire.ChangeReply{Subject: s.grant(tx, n, granted, true), Dir: s.view(tx, p.Dir, false)}, nil
}

func inherit(tx *files.Tx, dir *wire.Inode, req *wire.CreateRequest) (namespace.Inheritance, error) {
	ofDir, err := tx.Inodes.Xattrs(dir)
	if err != nil {
		return namespace.Inheritance{}, err
	}
	return namespace.Inherit(dir, ofDir, req)
}
