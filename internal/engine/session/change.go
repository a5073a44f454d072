package session

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A Change is a request that must be carried out at most once.
type Change[Q, R proto.Message] struct {
	Channel Channel
	Method  wire.Method[Q, R]
	Request Q
	// Caller is the request's own field, which is filled in when it is sent.
	Caller *wire.Caller
	// Check, if not nil, can stop each attempt just before it is sent.
	Check func() error
	// Apply brings the caches up to date. It runs if the request succeeds, even
	// if that becomes known only after the caller has given up, unless the session
	// has ended meanwhile.
	Apply func(R)
	// Resolved, if not nil, runs in the background once a request whose outcome SendIn
	// reported as unknown can no longer be carried out, and after Apply if it was.
	Resolved func(R)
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
	if err := c.awaitWithdrawals(ctx, s, deadline); err != nil {
		return reply, false, err
	}
	c.config.Changes.Begin(ch.Request)
	if ch.Caller.Slot, err = ch.awaitEarlierAndSlot(ctx, c, s, deadline); err != nil {
		c.config.Changes.End(ch.Request)
		return reply, false, err
	}
	ch.Caller.Session = s.ID
	s.requests++
	ch.Caller.Number = s.requests
	c.mon.Unlocked(func() { reply, unknown, err = send(ctx, &c.channels[ch.Channel], ch.Method, ch.Request, deadline) })
	if unknown && wire.CodeOf(err) != wire.CodeSessionLost {
		s.withdrawing++
		c.mon.Background(func() { ch.resolve(c, s) })
		return reply, true, err
	}
	if ch.finish(c, s, reply, err); unknown && ch.Resolved != nil {
		c.mon.Background(func() { ch.Resolved(reply) })
	}
	return reply, unknown, err
}

// awaitEarlierAndSlot waits until the changes that must come first are durable, and then for a free slot.
func (ch Change[Q, R]) awaitEarlierAndSlot(ctx context.Context, c *Client, s *Session, deadline time.Time) (slot uint32, _ error) {
	if err := c.config.Changes.AwaitEarlier(ctx, deadline); err != nil {
		return 0, err
	}
	if s.Ended() {
		return 0, wire.Failf(wire.CodeSessionLost, "session %d has ended", s.ID)
	}
	if ch.Check != nil {
		if err := ch.Check(); err != nil {
			return 0, err
		}
	}
	return c.takeSlot(ctx, &c.channels[ch.Channel])
}

// awaitWithdrawals holds a change back while one that its caller has given up could still
// be carried out, and so undo this one.
func (c *Client) awaitWithdrawals(ctx context.Context, s *Session, deadline time.Time) error {
	if deadline.IsZero() {
		c.mon.Await(&s.withdrawn, func() bool { return s.withdrawing == 0 })
	}
	for s.withdrawing > 0 {
		if err := c.mon.WaitFor(ctx, &s.withdrawn, time.Until(deadline)); err != nil {
			return err
		}
	}
	return nil
}

// resolve finds out what became of a request: it withdraws the request, and then
// repeats it to hear whether that was in time.
func (ch Change[Q, R]) resolve(c *Client, s *Session) {
	var reply R
	var err error
	life := c.mon.Life()
	withdrawn := sync.OnceFunc(func() {
		c.mon.Lock()
		defer c.mon.Unlock()
		s.withdrawing--
		s.withdrawn.Fire()
	})
	c.mon.Unlocked(func() {
		// A server that restarts forgets the withdrawal, so each repeat comes with its own.
		err = rpc.Retry(life, time.Time{}, func() error {
			_, _, err := send(life, &c.channels[Priority], wire.Interrupt, ch.Caller, time.Time{})
			if withdrawn(); err == nil {
				c.channels[ch.Channel].sent.Add(1)
				reply, err = rpc.Call(life, c.channels[ch.Channel].pool, ch.Method, ch.Request)
			}
			return err
		})
	})
	if ch.finish(c, s, reply, err); ch.Resolved != nil {
		ch.Resolved(reply)
	}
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

// A LockChange is a request about a file lock.
type LockChange = Change[*wire.LockRequest, *wire.LockReply]

// A LockOutcome is what became of a LockChange.
type LockOutcome struct {
	Reply *wire.LockReply
	// Repeat is set if the session was lost, or the server that answered may since have forgotten.
	Repeat bool
	// Unknown is as for SendIn.
	Unknown bool
}

// SendLock sends a change of which only the request and the callbacks are filled in. The end
// of ctx withdraws a request that is waiting, which then fails with EINTR. Only the end of
// abandon keeps the call from waiting for the server's answer.
func (c *Client) SendLock(ctx, abandon context.Context, s *Session, change LockChange) (LockOutcome, error) {
	change.Channel, change.Method, change.Caller = Ordinary, wire.SetLock, change.Request.Caller
	if change.Request.Action == wire.LockAction_LOCK_ACTION_WAIT {
		change.Channel = lockWaits
		defer c.interruptOn(ctx, change.Caller)()
	}
	restarts := s.restarts
	reply, unknown, err := change.SendIn(abandon, c, s, c.mon.Deadline())
	repeat := wire.CodeOf(err) == wire.CodeSessionLost || err == nil && (c.current != s || s.restarts != restarts)
	return LockOutcome{reply, repeat, unknown}, err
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
