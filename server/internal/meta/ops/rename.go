package ops

import (
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

// A renaming has the places of a rename as they were found, and the whiteout that it left, if any.
type renaming struct {
	from, to inodes.Place
	whiteout *wire.Inode
}

func (s *Service) rename(tx *files.Tx, req *wire.RenameRequest) (*wire.ChangeReply, error) {
	r, err := s.renameEntry(tx, req)
	if err != nil {
		return nil, err
	}
	reply := &wire.ChangeReply{Subject: s.Views.Free(tx, r.from.Child, true), Dir: s.Views.OfChanged(tx, r.from.Dir, false)}
	if r.to.Dir != r.from.Dir {
		reply.ToDir = s.Views.OfChanged(tx, r.to.Dir, false)
	}
	if req.Exchange {
		reply.Other = s.Views.Free(tx, r.to.Child, true)
	} else if r.to.Child != nil {
		reply.Other = s.Views.Bare(tx, r.to.Child)
	}
	if r.whiteout != nil {
		reply.Whiteout = s.Views.Grant(tx, r.whiteout, wire.Lease_LEASE_READ, true)
	}
	return reply, nil
}

func (s *Service) renameEntry(tx *files.Tx, req *wire.RenameRequest) (r renaming, err error) {
	if r.from, err = tx.Inodes.Find(req.From); err != nil {
		return r, err
	}
	if r.to, err = tx.Inodes.Find(req.To); err != nil {
		return r, err
	}
	// Between two names of one inode, a rename does nothing.
	if err = namespace.CheckRename(req, r.from.Entry, r.to.Entry, tx.Inodes.Read); err == nil && r.from.Child != r.to.Child {
		r.whiteout, err = s.move(tx, r.from, r.to, req)
	}
	return r, err
}

// move returns the whiteout, if the request asks for one.
func (s *Service) move(tx *files.Tx, from, to inodes.Place, req *wire.RenameRequest) (whiteout *wire.Inode, err error) {
	tree, err := s.Quotas.Trees.TreeOfMove(tx.Inodes, from.Dir, to.Dir)
	if err != nil {
		return nil, err
	}
	replaced := sessions.Removal(to.Child, to.Name)
	if req.Exchange {
		replaced = unname(to)
	}
	if err := tx.Call.Recall(sessions.Change{Inode: from.Dir}, sessions.Change{Inode: to.Dir}, unname(from), replaced); err != nil {
		return nil, err
	}
	var removal trash.Removal
	if to.Child != nil && !req.Exchange {
		if err := tx.Call.PoolHints().CheckReplacement(to.Child, from.Child); err != nil {
			return nil, err
		}
		if removal, err = s.Trash.Prepare(tx, to); err != nil {
			return nil, err
		}
	}
	if req.Whiteout != nil {
		if whiteout, err = s.createAt(tx, from, req.Whiteout.Create(req.From)); err != nil {
			return nil, err
		}
	}
	tx.Inodes.Touch(from.Child)
	attach(tx, to, from.Child)
	s.Quotas.Trees.AddToTree(tx.Inodes, from.Child, tree)
	if req.Exchange {
		tx.Inodes.Touch(to.Child)
		attach(tx, from, to.Child)
		s.Quotas.Trees.AddToTree(tx.Inodes, to.Child, tree)
		return nil, nil
	}
	if whiteout == nil {
		tx.Inodes.Detach(from)
	}
	if to.Child != nil {
		removal.Unlink()
	}
	return whiteout, nil
}
