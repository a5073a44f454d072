package engine

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// callTimeout is above the longest time that the server holds a call.
	callTimeout = 20 * time.Second
	// pollTimeout leaves a session time to find a new connection before it expires.
	pollTimeout = 3 * time.Second
)

// A lane is a share of the session's connections and slots.
type lane struct {
	pool  *rpc.Pool
	slots chan uint32
	sent  atomic.Uint64
}

func (e *Engine) connect(endpoint rpc.Endpoint) {
	endpoint.Timeout = pollTimeout
	e.polls = rpc.NewPool(endpoint)
	var slot uint32
	newLane := func(width int, timeout time.Duration) *lane {
		endpoint.Conns, endpoint.Timeout = width, timeout
		l := &lane{pool: rpc.NewPool(endpoint), slots: make(chan uint32, width)}
		for range width {
			l.slots <- slot
			slot++
		}
		return l
	}
	e.calls = newLane(64, min(callTimeout, e.config.Timeout))
	e.answers = newLane(32, min(callTimeout, e.config.Timeout))
	e.lockWaits = newLane(512, callTimeout)
}

// send makes attempts at a request until it is answered or the deadline has
// passed. inDoubt says that the server may have acted, or yet may, unheard.
func send[Q, R proto.Message](ctx context.Context, l *lane, m wire.Method[Q, R], req Q, deadline time.Time) (reply R, inDoubt bool, err error) {
	answered := false
	err = rpc.Retry(ctx, deadline, func() (err error) {
		l.sent.Add(1)
		reply, err = rpc.Call(ctx, l.pool, m, req)
		answered = err == nil || !rpc.Temporary(err) && ctx.Err() == nil && wire.CodeOf(err) != wire.CodeSessionLost
		inDoubt = inDoubt || rpc.Temporary(err) && wire.CodeOf(err) != wire.CodeUnavailable || ctx.Err() != nil
		return err
	})
	return reply, inDoubt && !answered, err
}

// ask sends a request that does no harm if repeated. caller is the request's own.
// The reply is always one for the current session.
func ask[Q, R proto.Message](ctx context.Context, e *Engine, m wire.Method[Q, R], req Q, caller *wire.Caller) (reply R, err error) {
	deadline := time.Now().Add(e.config.Timeout)
	for r := new(rounds); ; {
		if err := e.nextRound(ctx, r); err != nil {
			return reply, err
		}
		s, err := e.awaitSession(ctx)
		if err != nil {
			return reply, err
		}
		caller.Session = s.id
		e.unlocked(func() { reply, _, err = send(ctx, e.calls, m, req, deadline) })
		if wire.CodeOf(err) == wire.CodeSessionLost {
			e.lose(s)
		} else if err != nil || e.session == s {
			return reply, err
		}
	}
}
