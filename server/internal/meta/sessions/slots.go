package sessions

import (
	"context"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/lease"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A slot remembers the answer to the last request that used it, so that a retry is answered
// and not carried out again.
type slot struct {
	number  uint64
	reply   proto.Message
	err     error
	batch   journal.Batch
	waiting *lease.Request // the next request, while it waits
}

func (s *session) slot(index uint32) (*slot, error) {
	if index >= wire.MaxSlots {
		return nil, wire.Errorf(syscall.EINVAL, "a session has at most %d changes in flight", wire.MaxSlots)
	}
	if s.slots[index] == nil {
		s.slots[index] = &slot{}
	}
	return s.slots[index], nil
}

// A Request is one that names its caller.
type Request interface {
	proto.Message
	GetCaller() *wire.Caller
}

// Once admits a session's request and runs op for it. If the request has a slot, op gets to
// its end only once, however often the client sends it.
func Once[R proto.Message](c *Call, req Request, op func() (R, error)) (reply R, err error) {
	if err := c.Admit(); err != nil {
		return reply, err
	}
	s, caller := c.session(), req.GetCaller()
	defer func() {
		s.minCopies.noteReply(req, reply)
		s.pools.noteReply(req, reply)
	}()
	if caller.Number == 0 {
		return op()
	}
	used, err := s.slot(caller.Slot)
	if err != nil {
		return reply, err
	}
	if caller.Number <= used.number {
		return replay[R](c.tx, used, caller.Number)
	}
	if reply, err = op(); txn.IsRetry(err) {
		used.waiting = &c.request
	} else if wire.CodeOf(err) != wire.CodeUnavailable {
		c.remember(caller, used, reply, err)
	}
	return reply, err
}

func replay[R proto.Message](tx *txn.Tx, used *slot, number uint64) (R, error) {
	tx.DependOn(used.batch)
	reply, ok := used.reply.(R)
	if number < used.number || !ok && used.err == nil {
		return reply, wire.Errorf(syscall.EINVAL, "request %d was overtaken in its slot", number)
	}
	return reply, used.err
}

// remember keeps an answer, in the same batch as the change that it reports.
func (c *Call) remember(caller *wire.Caller, used *slot, reply proto.Message, err error) {
	if change, ok := reply.(*wire.ChangeReply); ok && err == nil && c.tx.Dirty() {
		c.storeAnswer(caller.Slot, used, &records.Answer{Number: caller.Number, Reply: change})
	} else {
		*used = slot{number: caller.Number, reply: reply, err: err, batch: c.tx.Needs()}
	}
}

// storeAnswer puts an answer in one of the session's slots, if the attempt commits. It leaves that
// commit to the end of the attempt, so that the records are encoded without the lock.
func (c *Call) storeAnswer(index uint32, used *slot, answer *records.Answer) {
	c.table.db.PutLater(c.tx, tables.Answers.Key(c.Session(), uint64(index)), answer)
	before := *used
	c.tx.OnAbort(func() { *used = before })
	*used = slot{number: answer.Number, reply: answer.Reply, batch: c.tx.OpenBatch()}
}

// Interrupt answers a request with EINTR, unless it has been carried out already.
func (t *Table) Interrupt(ctx context.Context, caller *wire.Caller) (*wire.Empty, error) {
	return &wire.Empty{}, t.db.Run(ctx, func(tx *txn.Tx) error {
		s, err := t.find(tx, caller.Session)
		if err != nil {
			return err
		}
		used, err := s.slot(caller.Slot)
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
