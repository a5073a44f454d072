// Package intentlog takes the logs of changes that clients have answered by themselves under delegations.
// It sees to their order, and lends the inode numbers that they use. What an intent changes is up to package ops.
package intentlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// viewsPerTx bounds how long the reply to a log keeps other operations from the lock.
const viewsPerTx = 32

// A Service applies the intent logs of one namespace's sessions, each intent once and in order. Each is
// a transaction of its own, and batches become durable in order, so whatever happens a prefix of a log
// stands. An intent that can't be applied ends its session.
//
// How far each log has come is kept with its session, under the DB's lock.
type Service struct {
	Files *files.Namespace
	Loans Loans
	// Prefetch prepares for a request, before its attempt takes the lock.
	Prefetch func(*txn.Tx, proto.Message)
	// Change makes an intent's change. stop says that the client may not go on as it has.
	Change func(*files.Tx, *wire.Intent) (stop bool, _ error)
	// View returns a view with no lease.
	View func(*files.Tx, *wire.Inode) *wire.View
}

// A replay is one request, with a part of a session's log.
type replay struct {
	*Service
	req   *wire.ApplyIntentsRequest
	reply wire.ApplyIntentsReply
	last  journal.Batch
}

// Apply replies once all that it has applied is durable.
func (s *Service) Apply(ctx context.Context, req *wire.ApplyIntentsRequest) (*wire.ApplyIntentsReply, error) {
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
		prefetch := func(tx *txn.Tx) { r.Prefetch(tx, intent.Request()) }
		batch, err := r.Files.StartPrepared(ctx, r.req.Session, prefetch, func(tx *files.Tx) error {
			return sessions.ApplyOnce(tx.Call, r.req.First+uint64(i), func() error { return r.apply(tx, intent) })
		})
		if r.last = max(r.last, batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) apply(tx *files.Tx, intent *wire.Intent) error {
	tx.Inodes.SetTime(intent.Time)
	for _, name := range intent.Names() {
		if !tx.Call.Lease(name.GetDir()).Writes() {
			return fmt.Errorf("folder %d was changed without a delegation", name.GetDir())
		}
	}
	stop, err := r.Change(tx, intent)
	r.reply.Stop = r.reply.Stop || stop
	return err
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
			r.reply.Loan = r.Loans.Lender.Lend(tx.Tx, r.req.Session, r.req.Borrow)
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
		r.reply.Views = append(r.reply.Views, r.View(tx, n))
	}
	return nil
}
