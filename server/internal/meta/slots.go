package meta

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/lease"
)

// A slot remembers the answer to the last request that used it, so that a retry
// is answered and not carried out again.
type slot struct {
	number  uint64
	reply   proto.Message
	err     error
	batch   journal.Batch
	waiting *lease.Request // the next request, while it waits
}

// serve runs a session's operation: once, if the request has a slot.
func serve[Q sessionRequest, R proto.Message](ctx context.Context, s *Server, req Q, op func(*txn, Q) (R, error)) (reply R, err error) {
	caller := req.GetCaller()
	err = s.run(ctx, caller.GetSession(), func(tx *txn) (err error) {
		session, err := tx.admit()
		if err != nil {
			return err
		}
		defer func() { session.sightings.noteReply(req, reply) }()
		if caller.Number == 0 {
			reply, err = asUser(tx, req, op)
			return err
		}
		slot, err := session.slot(caller.Slot)
		if err != nil {
			return err
		}
		if caller.Number <= slot.number {
			reply, err = replay[R](tx, slot, caller.Number)
			return err
		}
		if reply, err = asUser(tx, req, op); errors.Is(err, errAgain) {
			slot.waiting = &tx.request
		} else if wire.CodeOf(err) != wire.CodeUnavailable {
			tx.remember(caller, slot, reply, err)
		}
		return err
	})
	return reply, err
}

func replay[R proto.Message](tx *txn, slot *slot, number uint64) (R, error) {
	tx.needs = slot.batch
	reply, ok := slot.reply.(R)
	if number < slot.number || !ok && slot.err == nil {
		return reply, wire.Errorf(syscall.EINVAL, "request %d was overtaken in its slot", number)
	}
	return reply, slot.err
}

// remember keeps an answer, in the same batch as the change that it reports.
func (tx *txn) remember(caller *wire.Caller, s *slot, reply proto.Message, err error) {
	if change, ok := reply.(*wire.ChangeReply); ok && err == nil && tx.dirty() {
		tx.put(answerTable.key(caller.Session, uint64(caller.Slot)), &Answer{Number: caller.Number, Reply: change})
		tx.append()
	}
	*s = slot{number: caller.Number, reply: reply, err: err, batch: tx.needs}
}

func (s *Server) interrupt(ctx context.Context, caller *wire.Caller) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, caller.Session, func(tx *txn) error {
		session, err := tx.session(caller.Session)
		if err != nil {
			return err
		}
		used, err := session.slot(caller.Slot)
		if err != nil || caller.Number <= used.number {
			return err
		}
		if used.waiting != nil {
			used.waiting.Wake()
		}
		*used = slot{number: caller.Number, err: syscall.EINTR}
		return nil
	})
}
