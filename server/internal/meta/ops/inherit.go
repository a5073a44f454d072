package ops

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// successors is a Service for the sessions that have succeeded others.
type successors Service

// inherit grants anew what a successor keeps, for as long as the reply has room.
func (s *successors) inherit(ctx context.Context, req *wire.InheritRequest) (*wire.InheritReply, error) {
	reply, room := &wire.InheritReply{}, wire.MaxHeader/4
	var last journal.Batch
	run := func(op func(*files.Tx) error) error {
		batch, err := s.Files.Start(ctx, req.Session, op)
		last = max(last, batch)
		return err
	}
	var err error
	for ; err == nil && room > 0 && int(reply.Done) < len(req.Leases); reply.Done++ {
		var view *wire.View
		var hold *wire.Held
		err = run(func(tx *files.Tx) (err error) {
			view, hold, err = s.keepLease(tx, req.Leases[reply.Done])
			return err
		})
		if view != nil {
			reply.Views, room = append(reply.Views, view), room-proto.Size(view)
		} else if hold != nil {
			reply.Holds, room = append(reply.Holds, hold), room-proto.Size(hold)
		}
	}
	if err == nil && int(reply.Done) == len(req.Leases) {
		err = run(func(tx *files.Tx) error {
			successor, err := tx.Call.Successor()
			if err == nil {
				err = successor.KeepLocks(req.Locks)
			}
			if err == nil && req.Last {
				reply.Unlocked = successor.Finish()
			}
			return err
		})
	}
	return reply, errors.Join(s.Files.Inodes.Keyspace().Await(last), err)
}

// keepLease returns a view or a hold, or neither if the session has no lease on the inode. A hold
// needs no inode, of which a mount's kernel may know very many.
func (s *successors) keepLease(tx *files.Tx, claim *wire.Held) (*wire.View, *wire.Held, error) {
	successor, err := tx.Call.Successor()
	if err != nil {
		return nil, nil, err
	}
	kept := successor.KeepLease(claim)
	if kept == wire.Lease_LEASE_NONE {
		return nil, nil, nil
	}
	if kept != wire.Lease_LEASE_HOLD {
		view, err := s.show(tx, claim.Ino, kept)
		if err == nil || txn.IsRetry(err) || wire.CodeOf(err) == wire.CodeUnavailable {
			return view, nil, err
		}
		// One inode that can't be read must not cost the others.
		kept = successor.KeepLease(&wire.Held{Ino: claim.Ino, Lease: wire.Lease_LEASE_HOLD, Open: claim.Open, Running: claim.Running})
	}
	hold := &wire.Held{Ino: claim.Ino, Lease: kept, Seq: tx.Call.Grant(claim.Ino, kept, false)}
	if tx.User != nil {
		hold.Pass = tx.Call.Pass(claim.Ino)
	}
	return nil, hold, nil
}

func (s *successors) show(tx *files.Tx, ino uint64, lease wire.Lease) (*wire.View, error) {
	tx.Inodes.ReadsSnapshots = true
	reply, err := access.Run(tx, s.Key, &wire.AcquireRequest{Ino: ino}, func(tx *files.Tx, _ *wire.AcquireRequest) (*wire.AcquireReply, error) {
		n, err := tx.Inodes.Get(ino)
		if err != nil {
			return nil, err
		}
		if !n.IsRegular() {
			return nil, syscall.EINVAL
		}
		// A call that needs inline bytes would otherwise wait for a recall that waits for it.
		data, err := tx.Inodes.InlineData(n)
		if err != nil {
			return nil, err
		}
		view := s.Views.Grant(tx, n, lease, false)
		if n.Inline {
			view.Data = data
		}
		return &wire.AcquireReply{View: view}, nil
	})
	return reply.GetView(), err
}
