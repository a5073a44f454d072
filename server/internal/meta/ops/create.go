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
	if err == nil {
		err = tx.History().Barrier.Pass(tx.Tx, p.Dir)
	}
	if err != nil {
		return nil, err
	}
	n, err := s.createAt(tx, p, req)
	if err != nil {
		return nil, err
	}
	reply := &wire.ChangeReply{Subject: s.Views.OfNew(tx, p.Dir, n), Dir: s.Views.OfChanged(tx, p.Dir, n.IsRegular() && !unnamed)}
	reply.Loan = s.Loans.Offer(tx, req.Borrow, reply.Subject, reply.Dir)
	return reply, nil
}

// A newInode is what has been worked out of an inode before it is made.
type newInode struct {
	ino, objectsOf uint64
	inherited      namespace.Inheritance
	layout         *wire.Layout
	groups         []uint32
}

// createAt makes an inode, which takes the place from whatever has it.
func (s *Service) createAt(tx *files.Tx, p inodes.Place, req *wire.CreateRequest) (_ *wire.Inode, err error) {
	if s.full() {
		return nil, s.WhyFull()
	}
	var plan newInode
	if plan.inherited, err = inherit(tx, p.Dir, req); err != nil {
		return nil, err
	}
	if plan.layout, plan.groups, err = s.layoutOfNew(tx, p.Dir, req, s.Numbers.NextIno()); err != nil {
		return nil, err
	}
	pool := inodes.PoolOf(&wire.Inode{Mode: req.Mode, Layout: plan.layout})
	err = s.Quotas.Enforcer.CheckNew(tx.Tx, p.Dir, req.Uid, plan.inherited.GID, pool)
	if err == nil && p.Name != nil {
		err = tx.Call.RecallInode(p.Dir)
	}
	if err != nil {
		return nil, err
	}
	plan.ino = s.Numbers.NewIno(tx.Tx)
	plan.objectsOf = s.Numbers.ObjectsOf(plan.ino)
	return s.makeInode(tx, p, req, plan), nil
}

func (s *Service) makeInode(tx *files.Tx, p inodes.Place, req *wire.CreateRequest, plan newInode) *wire.Inode {
	n := tx.Inodes.NewNumbered(plan.ino, plan.inherited.Mode, req.Uid, plan.inherited.GID)
	n.Layout, n.Groups, n.Rdev = plan.layout, plan.groups, req.Rdev
	n.Tree = s.Quotas.Trees.Limiting(p.Dir.Tree)
	n.Target, n.Size = req.Target, int64(len(req.Target))
	tx.Inodes.InitXattrs(n, plan.inherited.Xattrs)
	if n.IsRegular() {
		n.Inline, n.ObjectsOf = true, plan.objectsOf
	}
	if p.Name == nil {
		n.Nlink, n.Unnamed = 0, true
		tx.Inodes.Orphan(n)
		tx.Call.PoolHints().NoteUnnamed(n.Ino, p.Dir.Ino, req.Layout)
	} else {
		attach(tx, p, n)
	}
	return n
}

func inherit(tx *files.Tx, dir *wire.Inode, req *wire.CreateRequest) (namespace.Inheritance, error) {
	ofDir, err := tx.Inodes.Xattrs(dir)
	if err != nil {
		return namespace.Inheritance{}, err
	}
	return namespace.Inherit(dir, ofDir, req)
}
