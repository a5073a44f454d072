package session

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// A Change is a request that must be carried out at most once.
type Change[Q, R proto.Message] struct {
	Channel Channel
	Method  wire.Method[Q, R]
	Request Q
	// Caller is the request's own field, which is filled in when it is sent.
	Caller *wire.Caller
	// Apply brings the caches up to date. It runs if the request succeeds, even
	// if that becomes known only after the caller has given up, unless the session
	// has ended meanwhile.
	Apply func(R)
}

// Send sends the request in whichever session is valid.
func (ch Change[Q, R]) Send(ctx context.Context, c *Client) (R, error) {
	var none R
	for r := new(monitor.Retries); ; {
		if err := c.mon.Backoff(ctx, r); err != nil {
			return none, err
		}
		s, err := c.Await(ctx)
		if err != nil {
			return none, err
		}
		reply, unknown, err := ch.SendIn(ctx, c, s, c.mon.Deadline())
		if unknown || wire.CodeOf(err) != wire.CodeSessionLost {
			return reply, err
		}
	}
}

// SendIn sends the request in session s. unknown is set if it failed in a way that does
// not tell whether the server carried it out. A zero deadline means none.
func (ch Change[Q, R]) SendIn(ctx context.Context, c *Client, s *Session, deadline time.Time) (reply R, unknown bool, err error) {
	if err := ctx.Err(); err != nil {
		return reply, false, err
	}
	ch.Caller.Session = s.ID
	if ch.Caller.Slot, err = c.takeSlot(ctx, &c.channels[ch.Channel]); err != nil {
		return reply, false, err
	}
	s.requests++
	ch.Caller.Number = s.requests
	c.config.Changes.Begin(ch.Request)
	c.mon.Unlocked(func() { reply, unknown, err = send(ctx, &c.channels[ch.Channel], ch.Method, ch.Request, deadline) })
	if unknown && wire.CodeOf(err) != wire.CodeSessionLost {
		c.mon.Background(func() { ch.resolve(c, s) })
	} else {
		ch.finish(c, s, reply, err)
	}
	return reply, unknown, err
}

// resolve finds out what became of a request: it withdraws the request, and then
// repeats it to hear whether that was in time.
func (ch Change[Q, R]) resolve(c *Client, s *Session) {
	var reply R
	var err error
	c.mon.Unlocked(func() {
		if _, _, err = send(c.mon.Life(), &c.channels[Priority], wire.Interrupt, ch.Caller, time.Time{}); err == nil {
			reply, _, err = send(c.mon.Life(), &c.channels[ch.Channel], ch.Method, ch.Request, time.Time{})
		}
	})
	ch.finish(c, s, reply, err)
}

func (ch Change[Q, R]) finish(c *Client, s *Session, reply R, err error) {
	c.channels[ch.Channel].slots <- ch.Caller.Slot
	c.config.Changes.End(ch.Request)
	if err == nil && c.current == s {
		ch.Apply(reply)
	} else if wire.CodeOf(err) == wire.CodeSessionLost {
		c.Lose(s)
	}
}

// SendLock sends a request about a file lock as a Change. The end of ctx does not
// abandon it, but withdraws one that is waiting, which then fails with EINTR. repeat is
// set if the session was lost, or the server that answered may since have forgotten.
func (c *Client) SendLock(ctx context.Context, s *Session, req *wire.LockRequest, apply func(*wire.LockReply)) (reply *wire.LockReply, repeat bool, err error) {
	change := Change[*wire.LockRequest, *wire.LockReply]{Ordinary, wire.SetLock, req, req.Caller, apply}
	restarts, stop := s.restarts, func() bool { return true }
	if req.Action == wire.LockAction_LOCK_ACTION_WAIT {
		change.Channel, stop = lockWaits, c.interruptOn(ctx, req.Caller)
	}
	reply, _, err = change.SendIn(c.mon.Life(), c, s, c.mon.Deadline())
	stop()
	return reply, wire.CodeOf(err) == wire.CodeSessionLost || err == nil && (c.current != s || s.restarts != restarts), err
}

// interruptOn withdraws a request if ctx ends before stop is called.
func (c *Client) interruptOn(ctx context.Context, caller *wire.Caller) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		c.mon.Lock()
		defer c.mon.Unlock()
		// Without a number it is still waiting for a slot, and its wait is short.
		if withdrawn := (&wire.Caller{Session: caller.Session, Slot: caller.Slot, Number: caller.Number}); withdrawn.Number != 0 {
			c.mon.Background(func() {
				c.mon.Unlocked(func() { _, _ = Send(c.mon.Life(), c, Priority, wire.Interrupt, withdrawn) })
			})
		}
	})
}
