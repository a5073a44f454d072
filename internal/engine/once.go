package engine

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A once is a request that must be carried out at most once.
type once[Q, R proto.Message] struct {
	lane    *lane
	method  wire.Method[Q, R]
	request Q
	caller  *wire.Caller // the request's own
	// apply brings the caches up to date. It runs if the request succeeds, even
	// if that becomes known only after the caller has given up, unless the session
	// has ended meanwhile.
	apply func(R)
}

// change sends the request in whichever session is valid.
func (o once[Q, R]) change(ctx context.Context, e *Engine) (R, error) {
	var none R
	for r := new(rounds); ; {
		if err := e.nextRound(ctx, r); err != nil {
			return none, err
		}
		s, err := e.awaitSession(ctx)
		if err != nil {
			return none, err
		}
		reply, inDoubt, err := o.sendIn(ctx, e, s, time.Now().Add(e.config.Timeout))
		if inDoubt || wire.CodeOf(err) != wire.CodeSessionLost {
			return reply, err
		}
	}
}

// sendIn sends the request in session s.
func (o once[Q, R]) sendIn(ctx context.Context, e *Engine, s *session, deadline time.Time) (reply R, inDoubt bool, err error) {
	if err := ctx.Err(); err != nil {
		return reply, false, err
	}
	o.caller.Session = s.id
	if o.caller.Slot, err = e.takeSlot(ctx, o.lane); err != nil {
		return reply, false, err
	}
	s.requests++
	o.caller.Number = s.requests
	e.changing.add(o.request)
	e.unlocked(func() { reply, inDoubt, err = send(ctx, o.lane, o.method, o.request, deadline) })
	if inDoubt && wire.CodeOf(err) != wire.CodeSessionLost {
		e.background(func() { o.resolve(e, s) })
	} else {
		o.finish(e, s, reply, err)
	}
	return reply, inDoubt, err
}

// resolve settles a request whose fate is unknown: it withdraws the request,
// then repeats it to hear whether that was in time.
func (o once[Q, R]) resolve(e *Engine, s *session) {
	var reply R
	var err error
	e.unlocked(func() {
		if _, _, err = send(e.life, e.answers, wire.Interrupt, o.caller, time.Time{}); err == nil {
			reply, _, err = send(e.life, o.lane, o.method, o.request, time.Time{})
		}
	})
	o.finish(e, s, reply, err)
}

func (o once[Q, R]) finish(e *Engine, s *session, reply R, err error) {
	o.lane.slots <- o.caller.Slot
	e.changing.remove(o.request)
	if err == nil && e.session == s {
		o.apply(reply)
	} else if wire.CodeOf(err) == wire.CodeSessionLost {
		e.lose(s)
	}
}

func (e *Engine) takeSlot(ctx context.Context, l *lane) (slot uint32, err error) {
	select {
	case slot = <-l.slots:
		return slot, nil
	default:
	}
	e.unlocked(func() {
		select {
		case slot = <-l.slots:
		case <-ctx.Done():
			err = ctx.Err()
		case <-e.life.Done():
			err = rpc.ErrClosed
		case <-time.After(e.config.Timeout):
			err = errStuck
		}
	})
	return slot, err
}

// changeOf returns a change of the namespace. Before then runs, the reply's
// views are in the cache.
func changeOf[Q interface {
	proto.Message
	GetCaller() *wire.Caller
}](e *Engine, m wire.Method[Q, *wire.ChangeReply], req Q, then func(*wire.ChangeReply)) once[Q, *wire.ChangeReply] {
	return once[Q, *wire.ChangeReply]{e.calls, m, req, req.GetCaller(), func(reply *wire.ChangeReply) {
		for _, view := range []*wire.View{reply.Subject, reply.Dir, reply.ToDir, reply.Other} {
			if view != nil {
				e.install(view)
			}
		}
		if then != nil {
			then(reply)
		}
	}}
}
