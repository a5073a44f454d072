package meta

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/lease"
)

func (s *Server) route() {
	rpc.Handle(s.rpc, wire.Register, s.register)
	rpc.Handle(s.rpc, wire.Beat, s.beat)
	rpc.Handle(s.rpc, wire.GetMap, onceRestored(s, s.getMap))
	rpc.Handle(s.rpc, wire.Member, onceRestored(s, s.member))
	rpc.Handle(s.rpc, wire.Status, s.status)
	rpc.Handle(s.rpc, wire.Activity, s.activity)
	rpc.Handle(s.rpc, wire.Revoke, s.revoke)
	rpc.Handle(s.rpc, wire.Drain, onceRestored(s, s.drain))
	rpc.Handle(s.rpc, wire.RemoveServer, s.removeServer)
	rpc.Handle(s.rpc, wire.Maintenance, s.maintenance)
	rpc.Handle(s.rpc, wire.Rebalance, onceRestored(s, s.rebalance))

	rpc.Handle(s.rpc, wire.OpenSession, s.openSession)
	rpc.Handle(s.rpc, wire.CloseSession, s.closeSession)
	rpc.Handle(s.rpc, wire.Poll, s.poll)
	rpc.Handle(s.rpc, wire.Reclaim, s.reclaim)
	rpc.Handle(s.rpc, wire.Release, s.release)
	rpc.Handle(s.rpc, wire.Interrupt, s.interrupt)
	rpc.Handle(s.rpc, wire.SetLock, s.setLock)
	rpc.Handle(s.rpc, wire.ReadDir, s.readDir)

	handle(s, wire.Acquire, (*txn).acquire)
	handle(s, wire.Lookup, (*txn).lookup)
	handle(s, wire.Create, (*txn).create)
	handle(s, wire.Link, (*txn).link)
	handle(s, wire.Remove, (*txn).remove)
	handle(s, wire.Rename, (*txn).rename)
	handle(s, wire.SetAttr, (*txn).setAttr)
	handle(s, wire.SetXattr, (*txn).setXattr)
	handle(s, wire.SetLayout, (*txn).setLayout)
	handle(s, wire.Commit, (*txn).commit)
	handle(s, wire.Swap, (*txn).swap)

	rpc.Handle(s.rpc, wire.StartBackup, s.startBackup)
	rpc.Handle(s.rpc, wire.StartFsck, onceRestored(s, s.startFsck))
	rpc.Handle(s.rpc, wire.PullJob, s.pullJob)
	rpc.Handle(s.rpc, wire.StopJob, s.stopJob)
	s.routeQuotas()
}

// A sessionRequest is a request that names its caller.
type sessionRequest interface {
	proto.Message
	GetCaller() *wire.Caller
}

func handle[Q sessionRequest, R proto.Message](s *Server, m wire.Method[Q, R], op func(*txn, Q) (R, error)) {
	rpc.Handle(s.rpc, m, func(ctx context.Context, req Q) (R, error) { return serve(ctx, s, req, op) })
}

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
