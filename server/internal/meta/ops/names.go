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
	find := tx.Inodes.Find
	if req.PermissionsOnly {
		find = tx.Inodes.FindPermissions
	}
	p, err := find(req.Name)
	if err != nil {
		return nil, err
	}
	reply := &wire.LookupReply{Cookie: p.Cookie}
	if p.Child != nil {
		if reply.Child, err = s.Views.Current(tx, p.Child, wire.Want_WANT_ATTRS, true); err != nil {
			return nil, err
		}
	}
	reply.Dir = s.Views.Free(tx, p.Dir, false)
	reply.Reserved = p.Child == nil && reply.Dir.Delegated && tx.Call.Delegations().Reserve(req.Name)
	return reply, nil
}

// attach makes the name lead to n.
func attach(tx *files.Tx, p inodes.Place, n *wire.Inode) {
	tx.Inodes.Attach(p, n)
	tx.Call.Delegations().Unreserve(p.Name)
}

func (s *Service) link(tx *files.Tx, req *wire.LinkRequest) (*wire.ChangeReply, error) {
	p, err := s.addLink(tx, req)
	if err != nil {
		return nil, err
	}
	if s.full() {
		return nil, s.WhyFull()
	}
	return &wire.ChangeReply{Subject: s.Views.Free(tx, p.Child, true), Dir: s.Views.OfChanged(tx, p.Dir, false)}, nil
}

// addLink returns the place as it is afterwards.
func (s *Service) addLink(tx *files.Tx, req *wire.LinkRequest) (p inodes.Place, err error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return p, err
	}
	p, err = tx.Inodes.FindFree(req.Name)
	if err := cmp.Or(err, namespace.CheckMutable(p.Dir), namespace.CheckLink(n)); err != nil {
		return p, err
	}
	tree, err := s.Quotas.Trees.TreeOfLink(tx.Inodes, n, p.Dir)
	if err != nil {
		return p, err
	}
	if err := tx.Call.Recall(sessions.Change{Inode: p.Dir}, sessions.Change{Inode: n}); err != nil {
		return p, err
	}
	if n.Unnamed {
		n.Unnamed = false
		tx.Inodes.Adopt(n)
	}
	n.Nlink++
	tx.Inodes.Touch(n)
	attach(tx, p, n)
	s.Quotas.Trees.AddToTree(tx.Inodes, n, tree)
	p.Child = n
	return p, nil
}

// unname is the change to an inode that loses the name of that place.
func unname(p inodes.Place) sessions.Change { return sessions.Change{Inode: p.Child, Unname: p.Name} }

func (s *Service) remove(tx *files.Tx, req *wire.RemoveRequest) (*wire.ChangeReply, error) {
	p, err := s.removeEntry(tx, req)
	if err != nil {
		return nil, err
	}
	return &wire.ChangeReply{Subject: s.Views.Bare(tx, p.Child), Dir: s.Views.OfChanged(tx, p.Dir, false)}, nil
}

// removeEntry returns the place as it was found.
func (s *Service) removeEntry(tx *files.Tx, req *wire.RemoveRequest) (inodes.Place, error) {
	p, err := tx.Inodes.Find(req.Name)
	if err != nil {
		return p, err
	}
	if err := namespace.CheckRemove(p.Entry, req.Dir); err != nil {
		return p, err
	}
	if err := tx.Call.Recall(sessions.Change{Inode: p.Dir}, sessions.Removal(p.Child, p.Name)); err != nil {
		return p, err
	}
	removal, err := s.Trash.Prepare(tx, p)
	if err != nil {
		return p, err
	}
	tx.Inodes.Detach(p)
	removal.Unlink()
	return p, nil
}
