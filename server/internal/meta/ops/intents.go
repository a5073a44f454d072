package ops

import (
	"cmp"
	"errors"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// applyIntent makes the change of an intent. stop says that the client may not go on as it has.
//
// The client has checked each intent under its delegations, by the same rules. Neither a quota nor
// a full store refuses one, and it gets no view with a lease, since the client would not hear of that.
func (s *Service) applyIntent(tx *files.Tx, intent *wire.Intent) (stop bool, err error) {
	switch req := intent.Request().(type) {
	case *wire.CreateRequest:
		stop, err = s.createByIntent(tx, req, intent)
	case *wire.LinkRequest:
		_, err = s.addLink(tx, req)
	case *wire.RemoveRequest:
		_, err = s.removeEntry(tx, req)
	case *wire.RenameRequest:
		_, err = s.renameEntry(tx, req)
	case *wire.SetAttrRequest:
		_, err = s.applyAttrs(tx, req)
	case *wire.CommitRequest:
		_, err = s.applyCommit(tx, req)
	default:
		err = errors.New("an intent is of an unknown kind")
	}
	return stop, err
}

func (s *Service) createByIntent(tx *files.Tx, req *wire.CreateRequest, intent *wire.Intent) (stop bool, _ error) {
	p, err := tx.Inodes.FindFree(req.Name)
	if err := cmp.Or(namespace.CheckCreate(req), err); err != nil {
		return stop, err
	}
	plan := newInode{ino: intent.Ino}
	if plan.inherited, err = inherit(tx, p.Dir, req); err != nil {
		return stop, err
	}
	if plan.layout, plan.groups, err = s.layoutOfNew(tx, p.Dir, req, intent.Ino); txn.IsRetry(err) {
		return stop, err
	} else if err != nil {
		// The cluster has shrunk. Groups are never deleted, so those of an earlier file will do.
		plan.layout, plan.groups, stop = intent.Layout, intent.Groups, true
	}
	if err := tx.Call.RecallInode(p.Dir); err != nil {
		return stop, err
	}
	if plan.objectsOf, err = s.Loans.Redeem(tx, intent.Ino); err != nil {
		return stop, err
	}
	s.makeInode(tx, p, req, plan)
	tx.Call.Delegations().DelegateNew(intent.Ino)
	return stop, nil
}
