package meta

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

func (tx *txn) rename(req *wire.RenameRequest) (*wire.ChangeReply, error) {
	from, err := tx.find(req.From)
	if err != nil {
		return nil, err
	}
	to, err := tx.find(req.To)
	if err != nil {
		return nil, err
	}
	if err := tx.checkRename(req, from, to); err != nil {
		return nil, err
	}
	// Between two names of one inode, a rename does nothing.
	if from.child != to.child {
		tree, err := tx.treeOfMove(from.dir, to.dir)
		if err != nil {
			return nil, err
		}
		err = tx.prepare(change{inode: from.dir}, change{inode: to.dir}, change{from.child, from.name}, change{to.child, to.name})
		if err != nil {
			return nil, err
		}
		tx.move(from, to, req.Exchange)
		if tx.enlist(from.child, tree); req.Exchange {
			tx.enlist(to.child, tree)
		}
	}
	reply := &wire.ChangeReply{Subject: tx.view(from.child, true), Dir: tx.view(from.dir, false)}
	if to.dir != from.dir {
		reply.ToDir = tx.view(to.dir, false)
	}
	if req.Exchange {
		reply.Other = tx.view(to.child, true)
	} else if to.child != nil {
		reply.Other = tx.grant(to.child, wire.Lease_LEASE_NONE, false)
	}
	return reply, nil
}

func (tx *txn) move(from, to place, exchange bool) {
	tx.touch(from.child)
	tx.attach(to, from.child)
	if exchange {
		tx.touch(to.child)
		tx.attach(from, to.child)
		return
	}
	tx.detach(from)
	if to.child != nil {
		tx.unlink(to.child)
	}
}

func (tx *txn) checkRename(req *wire.RenameRequest, from, to place) error {
	switch {
	case req.NoReplace && req.Exchange:
		return syscall.EINVAL
	case from.child == nil, to.dir.Nlink == 0, req.Exchange && to.child == nil:
		return syscall.ENOENT
	case req.NoReplace && to.child != nil:
		return syscall.EEXIST
	case from.child == to.child:
		return nil
	}
	if err := tx.checkCycle(from.child, to.dir); err != nil {
		return err
	}
	if req.Exchange {
		return tx.checkCycle(to.child, from.dir)
	}
	if to.child != nil {
		return removable(to.child, from.child.IsDir())
	}
	return nil
}

// checkCycle refuses to move a folder into itself or below.
func (tx *txn) checkCycle(moved, into *wire.Inode) (err error) {
	if !moved.IsDir() || moved.Parent == into.Ino {
		return nil
	}
	for into.Ino != moved.Ino {
		if into.Ino == wire.RootIno {
			return nil
		}
		if into, err = tx.readInode(into.Parent); err != nil {
			return err
		}
	}
	return syscall.EINVAL
}
