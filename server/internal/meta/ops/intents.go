package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// viewsPerTx bounds how long the reply to a log keeps other operations from the lock.
const viewsPerTx = 32

// A replay applies a part of a session's intent log. Each intent is a transaction of its own, and
// batches become durable in order, so whatever happens a prefix of the log stands.
//
// The client has checked each intent under its delegations, by the same rules. Neither a quota nor
// a full store refuses one, and it gets no view with a lease, since the client would not hear of that.
type replay struct {
	*Service
	req   *wire.ApplyIntentsRequest
	reply wire.ApplyIntentsReply
	last  journal.Batch
}

func (s *Service) applyIntents(ctx context.Context, req *wire.ApplyIntentsRequest) (*wire.ApplyIntentsReply, error) {
	switch {
	case rpc.User(ctx) != nil:
		return nil, wire.Errorf(syscall.EACCES, "a user key gets no delegation")
	case len(req.Intents) > wire.MaxIntents || len(req.Show) > wire.MaxShown:
		return nil, wire.Errorf(syscall.EINVAL, "one message may have %d intents, and ask for %d views", wire.MaxIntents, wire.MaxShown)
	}
	r := &replay{Service: s, req: req}
	err := r.applyAll(ctx)
	if err == nil {
		err = r.answer(ctx)
	}
	// These two say that the server serves nobody for now, and nothing about the intents.
	if code := wire.CodeOf(err); err != nil && code != wire.CodeUnavailable && code != wire.CodeRefused {
		cause := err
		err = cmp.Or(r.start(ctx, func(tx *files.Tx) error {
			s.Files.Sessions.EvictForIntent(tx.Tx, req.Session, cause)
			return nil
		}), wire.Failf(wire.CodeSessionLost, "session %d has ended: %v", req.Session, cause))
	}
	return &r.reply, cmp.Or(s.Files.Inodes.Keyspace().Await(r.last), err)
}

func (r *replay) start(ctx context.Context, op func(*files.Tx) error) error {
	batch, err := r.Files.Start(ctx, r.req.Session, op)
	r.last = max(r.last, batch)
	return err
}

func (r *replay) applyAll(ctx context.Context) error {
	for i, intent := range r.req.Intents {
		prefetch := func(tx *txn.Tx) { r.prefetch(tx, intent.Request()) }
		batch, err := r.Files.StartPrepared(ctx, r.req.Session, prefetch, func(tx *files.Tx) error {
			return sessions.ApplyOnce(tx.Call, r.req.First+uint64(i), func() error { return r.apply(tx, intent) })
		})
		if r.last = max(r.last, batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) apply(tx *files.Tx, intent *wire.Intent) (err error) {
	tx.Inodes.SetTime(intent.Time)
	for _, name := range intent.Names() {
		if !tx.Call.Lease(name.GetDir()).Writes() {
			return fmt.Errorf("folder %d was changed without a delegation", name.GetDir())
		}
	}
	switch req := intent.Request().(type) {
	case *wire.CreateRequest:
		err = r.create(tx, req, intent)
	case *wire.LinkRequest:
		_, err = r.addLink(tx, req)
	case *wire.RemoveRequest:
		_, err = removeEntry(tx, req)
	case *wire.RenameRequest:
		_, err = r.renameEntry(tx, req)
	case *wire.SetAttrRequest:
		_, err = r.applyAttrs(tx, req)
	case *wire.CommitRequest:
		_, err = r.applyCommit(tx, req)
	default:
		err = errors.New("an intent is of an unknown kind")
	}
	return err
}

func (r *replay) create(tx *files.Tx, req *wire.CreateRequest, intent *wire.Intent) error {
	p, err := tx.Inodes.FindFree(req.Name)
	if err := cmp.Or(namespace.CheckCreate(req), err); err != nil {
		return err
	}
	plan := newInode{ino: intent.Ino}
	if plan.inherited, err = inherit(tx, p.Dir, req); err != nil {
		return err
	}
	if plan.layout, plan.groups, err = r.layoutOfNew(tx, p.Dir, req, intent.Ino); txn.IsRetry(err) {
		return err
	} else if err != nil {
		// The cluster has shrunk. Groups are never deleted, so those of an earlier file will do.
		plan.layout, plan.groups, r.reply.Stop = intent.Layout, intent.Groups, true
	}
	if err := tx.Call.RecallInode(p.Dir); err != nil {
		return err
	}
	if plan.objectsOf, err = r.redeem(tx, intent.Ino); err != nil {
		return err
	}
	r.makeInode(tx, p, req, plan)
	tx.Call.Delegations().DelegateNew(intent.Ino)
	return nil
}

// redeem makes sure that a number is the session's to give, so that no inode is overwritten.
func (r *replay) redeem(tx *files.Tx, ino uint64) (objectsOf uint64, _ error) {
	objectsOf, stale, err := r.Loans.Redeem(tx.Tx, r.req.Session, ino)
	if err != nil || !stale {
		return objectsOf, err
	}
	existing, err := tx.Inodes.GetOrNil(ino)
	if err == nil && existing != nil {
		err = fmt.Errorf("inode %d exists already", ino)
	}
	return objectsOf, err
}

// answer adds the views and the loan. A client that may not go on as it has is told so.
func (r *replay) answer(ctx context.Context) error {
	for inos := range slices.Chunk(r.req.Show, viewsPerTx) {
		shown := len(r.reply.Views)
		err := r.start(ctx, func(tx *files.Tx) error {
			r.reply.Views = r.reply.Views[:shown]
			return r.show(tx, inos)
		})
		if err != nil {
			return err
		}
	}
	if r.req.Borrow == 0 {
		return nil
	}
	return r.start(ctx, func(tx *files.Tx) error {
		err := tx.Call.Admit()
		if err == nil {
			r.reply.Loan = r.Loans.Lend(tx.Tx, r.req.Session, r.req.Borrow)
		}
		return err
	})
}

func (r *replay) show(tx *files.Tx, inos []uint64) error {
	if err := tx.Call.Admit(); err != nil {
		return err
	}
	r.reply.Stop = r.reply.Stop || tx.Call.Delegations().Paused()
	for _, ino := range inos {
		n, err := tx.Inodes.Read(ino)
		if errors.Is(err, syscall.ESTALE) {
			continue
		} else if err != nil {
			return err
		}
		r.reply.Views = append(r.reply.Views, r.viewOfCommitted(tx, n))
	}
	return nil
}
