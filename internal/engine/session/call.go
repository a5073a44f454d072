package session

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// send makes attempts at a request until it is answered or the deadline has passed.
// unknown is set if the server may have acted, or yet may, without the client hearing of it.
func send[Q, R proto.Message](ctx context.Context, ch *channel, m wire.Method[Q, R], req Q, deadline time.Time) (reply R, unknown bool, err error) {
	answered := false
	err = rpc.Retry(ctx, deadline, func() (err error) {
		ch.sent.Add(1)
		reply, err = rpc.Call(ctx, ch.pool, m, req)
		answered = err == nil || !rpc.Temporary(err) && ctx.Err() == nil && wire.CodeOf(err) != wire.CodeSessionLost
		unknown = unknown || rpc.Temporary(err) && wire.CodeOf(err) != wire.CodeUnavailable || ctx.Err() != nil
		return err
	})
	return reply, unknown && !answered, err
}

// Send sends a request that does no harm if repeated, and pays no heed to the session.
// The caller must not hold the mutex.
func Send[Q, R proto.Message](ctx context.Context, c *Client, on Channel, m wire.Method[Q, R], req Q) (R, error) {
	reply, _, err := send(ctx, &c.channels[on], m, req, c.mon.Deadline())
	return reply, err
}

// Ask sends a request that does no harm if repeated, and fills in caller, which is the
// request's own field. The reply is always one for the current session.
func Ask[Q, R proto.Message](ctx context.Context, c *Client, m wire.Method[Q, R], req Q, caller *wire.Caller) (reply R, err error) {
	deadline := c.mon.Deadline()
	for r := new(monitor.Retries); ; {
		if err := c.mon.Backoff(ctx, r); err != nil {
			return reply, err
		}
		s, err := c.Await(ctx)
		if err != nil {
			return reply, err
		}
		caller.Session = s.ID
		c.mon.Unlocked(func() { reply, _, err = send(ctx, &c.channels[Ordinary], m, req, deadline) })
		if wire.CodeOf(err) == wire.CodeSessionLost {
			c.Lose(s)
		} else if err != nil || c.current == s {
			return reply, err
		}
	}
}

// Release tells the server which leases are kept, and tries until it is answered or
// the monitor stops. The caller must not hold the mutex.
func (c *Client) Release(req *wire.ReleaseRequest) error {
	return rpc.Retry(c.mon.Life(), time.Time{}, func() error {
		_, err := rpc.Call(c.mon.Life(), c.channels[Priority].pool, wire.Release, req)
		return err
	})
}

// FetchMap makes one attempt to get the cluster map. The caller must not hold the mutex.
func (c *Client) FetchMap(ctx context.Context) (*wire.ClusterMap, error) {
	return rpc.Call(ctx, c.channels[Priority].pool, wire.GetMap, &wire.Empty{})
}

// FetchMapSince is FetchMap, but gets only a version if nothing has changed since the known one.
func (c *Client) FetchMapSince(ctx context.Context, known uint64) (*wire.ClusterMap, error) {
	return rpc.Call(ctx, c.channels[Priority].pool, wire.GetMapSince, &wire.MapRequest{Known: known})
}
