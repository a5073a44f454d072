package ops

import (
	"cmp"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/sessions"
)

// Lookup returns views of a folder and of the inode that a name in it leads to, if there is one.
func (s *Service) Lookup(tx *files.Tx, req *wire.LookupRequest) (*wire.LookupReply, error) {
	if !tx.Inodes.Changing(req.Name) {
		preferDurable(tx, req.Name.GetDir())
	}
	p, err := tx.Inodes.Find(req.Name)
	if err != nil {
		return nil, err
	}
	reply := &wire.LookupReply{Cookie: p.Cookie}
	if p.Child != nil {
		if reply.Child, err = s.currentView(tx, p.Child, wire.Want_WANT_ATTRS, true); err != nil {
			return nil, err
		}
	}
	reply.Dir = s.view(tx, p.Dir, false)
	return reply, nil
}

func (s *Service) link(tx *files.Tx, req *wire.LinkRequest) (*wire.ChangeReply, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	p, err := tx.Inodes.FindFree(req.Name)
	if err := cmp.Or(err, namespace.CheckMutable(p.Dir), namespace.CheckLink(n)); err != nil {
		return nil, err
	}
	if s.full() {
		return nil, s.WhyFull()
	}
	tree, err := s.Quotas.Trees.TreeOfLink(tx.Inodes, n, p.Dir)
	if err != nil {
		return nil, err
	}
	if err := tx.Call.Recall(sessions.Change{Inode: p.Dir}, sessions.Change{Inode: n}); err != nil {
		return nil, err
	}
	if n.Unnamed {
		n.Unnamed = false
		tx.Inodes.Adopt(n)
	}
	n.Nlink++
	tx.Inodes.Touch(n)
	tx.Inodes.Attach(p, n)
	s.Quotas.Trees.AddToTree(tx.Inodes, n, tree)
	return &wire.ChangeReply{Subject: s.view(tx, n, true), Dir: s.view(tx, p.Dir, false)}, nil
}

// unname is the change to an inode that loses the name of that place.
func unname(p inodes.Place) sessions.Change { return sessions.Change{Inode: p.Child, Unname: p.Name} }

// removal is unname for an inode that gets no other name in exchange.
func removal(p inodes.Place) sessions.Change {
	change := unname(p)
	change.Removes = p.Child.KernelOpens() && (p.Child.IsDir() || p.Child.Nlink == 1)
	return change
}

func (s *Service) remove(tx *files.Tx, req *wire.RemoveRequest) (*wire.ChangeReply, error) {
	p, err := tx.Inodes.Find(req.Name)
	if err != nil {
		return nil, err
	}
	if err := namespace.CheckRemove(p.Entry, req.Dir); err != nil {
		return nil, err
	}
	if err := tx.Call.Recall(sessions.Change{Inode: p.Dir}, removal(p)); err != nil {
		return nil, err
	}
	tx.Inodes.Detach(p)
	tx.Inodes.Unlink(p.Child)
	return &wire.ChangeReply{Subject: s.bareView(tx, p.Child), Dir: s.view(tx, p.Dir, false)}, nil
}

func (s *Service) rename(tx *files.Tx, req *wire.RenameRequest) (*wire.ChangeReply, error) {
	from, err := tx.Inodes.Find(req.From)
	if err != nil {
		return nil, err
	}
	to, err := tx.Inodes.Find(req.To)
	if err != nil {
		return nil, err
	}
	if err := namespace.CheckRename(req, from.Entry, to.Entry, tx.Inodes.Read); err != nil {
		return nil, err
	}
	reply := &wire.ChangeReply{}
	// Between two names of one inode, a rename does nothing.
	if from.Child != to.Child {
		if reply.Whiteout, err = s.move(tx, from, to, req); err != nil {
			return nil, err
		}
	}
	reply.Subject, reply.Dir = s.view(tx, from.Child, true), s.view(tx, from.Dir, false)
	if to.Dir != from.Dir {
		reply.ToDir = s.view(tx, to.Dir, false)
	}
	if req.Exchange {
		reply.Other = s.view(tx, to.Child, true)
	} else if to.Child != nil {
		reply.Other = s.bareView(tx, to.Child)
	}
	return reply, nil
}

// move returns the view of the whiteout, if the request asks for one.
func (s *Service) move(tx *files.Tx, from, to inodes.Place, req *wire.RenameRequest) (whiteout *wire.View, err error) {
	tree, err := s.Quotas.Trees.TreeOfMove(tx.Inodes, from.Dir, to.Dir)
	if err != nil {
		return nil, err
	}
	replaced := removal(to)
	if req.Exchange {
		replaced = unname(to)
	}
	if err := tx.Call.Recall(sessions.Change{Inode: from.Dir}, sessions.Change{Inode: to.Dir}, unname(from), replaced); err != nil {
		return nil, err
	}
	if req.Whiteout != nil {
		made, err := s.createAt(tx, from, req.Whiteout.Create(req.From))
		if err != nil {
			return nil, err
		}
		whiteout = made.Subject
	}
	tx.Inodes.Touch(from.Child)
	tx.Inodes.Attach(to, from.Child)
	s.Quotas.Trees.AddToTree(tx.Inodes, from.Child, tree)
	if req.Exchange {
		tx.Inodes.Touch(to.Child)
		tx.Inodes.Attach(from, to.Child)
		s.Quotas.Trees.AddToTree(tx.Inodes, to.Child, tree)
		return nil, nil
	}
	if whiteout == nil {
		tx.Inodes.Detach(from)
	}
	if to.Child != nil {
		tx.Inodes.Unlink(to.Child)
	}
	return whiteout, nil
}
