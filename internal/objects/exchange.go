package objects

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// An effect says whether a request would do harm if it reached its server late.
type effect bool

const (
	readOnly effect = false
	mutating effect = true
)

// exchange carries out one request to one object. send makes an attempt at it,
// and is called again while the server is down, moving or behind.
func exchange[R any](ctx context.Context, c *Client, f File, index int, e effect,
	send func(context.Context, *rpc.Pool, *wire.Access) (R, error),
) (reply R, err error) {
	if _, err := c.cluster.routes(ctx, f.MapVersion); err != nil {
		return reply, err
	}
	group := f.Inode.GroupOf(index)
	ctx, done := c.limit(ctx, f.Inode.Ino, group, e)
	defer done()
	r, since, waited, err := c.cluster.enter(ctx, group)
	if err != nil {
		return reply, explain(ctx, err, r, f.Inode)
	}
	defer r.server.leave()

	attempt := func(ctx context.Context) error {
		latest, err := c.cluster.current.Load().to(group)
		if err != nil {
			return err
		}
		if r = latest; r.salvaging {
			return c.classify(wire.Failf(wire.CodeUnavailable, "it is still checking its old copy of group %d", group))
		}
		number := r.server.attempt.Load()
		c.messages.Add(1)
		r.server.asked.Add(1)
		defer r.server.asked.Add(-1)
		access := &wire.Access{Session: f.Session, MapVersion: f.MapVersion, Attempt: number, GroupEpoch: r.epoch}
		if index < len(f.Capabilities) {
			access.Capability = f.Capabilities[index]
		}
		err = r.path.Call(func(pool *rpc.Pool) (err error) {
			reply, err = send(ctx, pool, access)
			return err
		})
		r.server.noteContact(c.cluster.config.Log, err)
		if err == nil {
			r.server.progress.Store(int64(clock()))
			return nil
		}
		// A new attempt number makes the server refuse a change that is still on its way.
		// Session 0 is shared by one client after another, so its number may also be behind.
		if e == mutating && !answered(err) || wire.CodeOf(err) == wire.CodeStaleAttempt {
			r.server.attempt.CompareAndSwap(number, number+1)
		}
		return c.classify(err)
	}

	// A first attempt that has all of the timeout is bounded by its pool, which
	// spares the usual request a timer.
	err = errSilent
	if !waited || f.hasty {
		err = attempt(ctx)
	}
	if err != nil && rpc.Temporary(err) && !f.hasty {
		err = persist(ctx, clockStart.Add(since+c.timeout), err, attempt)
	}
	if err == nil {
		if _, overdue := c.patience.overdue.Load(group); overdue {
			c.patience.overdue.Delete(group)
		}
		return reply, nil
	}
	if clock()-since >= c.timeout {
		c.patience.overdue.Store(group, nil)
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done() // a dial can see the deadline pass first
	}
	if !errors.Is(err, ctx.Err()) {
		return reply, attribute(err, r.server.id, f.Inode)
	}
	return reply, explain(ctx, err, r, f.Inode)
}

// explain gives the error of a request that the client itself has cut short. It leaves any other as it is.
func explain(ctx context.Context, err error, r route, n *wire.Inode) error {
	if r.server == nil {
		return err
	}
	if cause := whyCutShort(ctx, r.server); cause != nil {
		return attribute(cause, r.server.id, n)
	}
	return err
}

// attribute adds the server and the inode to an error, unless it names them already.
func attribute(err error, server uint32, n *wire.Inode) error {
	// A primary passes on the failure of another copy under that server's name.
	if !strings.HasPrefix(err.Error(), "I/O server ") {
		err = fmt.Errorf("I/O server %d: %w", server, err)
	}
	// A server's message may have only the number that the objects are named after.
	if named := fmt.Sprintf("inode %d:", n.Ino); n.Ino != n.ObjectIno() && !strings.Contains(err.Error(), named) {
		err = fmt.Errorf("%s %w", named, err)
	}
	return err
}

var errSilent = wire.Failf(wire.CodeUnavailable, "no answer in time")

// persist repeats an attempt until the deadline. If that cuts one short, the
// error names the cause of the failure before it.
func persist(ctx context.Context, deadline time.Time, cause error, attempt func(context.Context) error) error {
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return rpc.Retry(ctx, deadline, func() error {
		if !time.Now().Before(deadline) {
			return cause
		}
		err := attempt(bounded)
		if err != nil {
			noteSetback(ctx)
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			cause = err
		}
		return cause
	})
}

// answered reports whether the fate of a failed request is known.
func answered(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok && !errors.Is(err, rpc.ErrClosed)
}

// classify makes an error temporary if a new map or attempt number may cure it.
func (c *Client) classify(err error) error {
	switch code := wire.CodeOf(err); {
	case c.cluster.ctx.Err() != nil:
		return rpc.ErrClosed
	case errors.Is(err, rpc.ErrClosed):
		return wire.Failf(wire.CodeUnavailable, "it has moved, or the way to it has changed")
	case code == wire.CodeStaleAttempt:
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	case code == wire.CodeStaleMap:
		c.cluster.refresh(staleInterval)
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	case code == wire.CodeRefused:
		// A refusal comes from whoever has taken over the server's old address.
		c.cluster.suspectMap()
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	case rpc.Temporary(err):
		c.cluster.suspectMap()
	}
	return err
}
