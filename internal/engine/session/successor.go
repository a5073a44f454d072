package session

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// inheritBatch bounds the leases of one message, each of which the server takes its lock for.
const inheritBatch = 2048

// A Predecessor is a client with the same tag, whose first session succeeds its last.
type Predecessor struct {
	Cluster string
	// Session is the last one that was passed to its Holder's Opened, or that it succeeded itself.
	Session uint64
	// Generation is the successor's.
	Generation uint32
}

// Inherit says what the first session keeps, if it has Succeeded, and returns all the answers in one. It
// comes before Start, without the mutex. After a temporary error the succession must begin again.
func (c *Client) Inherit(ctx context.Context, s *Session, leases []*wire.Held, locks []*wire.Lock) (*wire.InheritReply, error) {
	all := &wire.InheritReply{}
	for last := false; !last; {
		req, sent := &wire.InheritRequest{Session: s.ID, Leases: leases[:min(len(leases), inheritBatch)]}, time.Now()
		if len(leases) == 0 {
			req.Locks, req.Last = locks[:min(len(locks), reclaimBatch)], len(locks) <= reclaimBatch
		}
		reply, err := rpc.Call(ctx, c.channels[Priority].pool, wire.Inherit, req)
		if wire.CodeOf(err) == wire.CodeSessionLost {
			err = wire.Failf(wire.CodeUnavailable, "%v", err)
		}
		if err != nil {
			return nil, err
		}
		s.renew(sent)
		all.Views, all.Holds, all.Unlocked = append(all.Views, reply.Views...), append(all.Holds, reply.Holds...), reply.Unlocked
		leases, locks, last = leases[min(int(reply.Done), len(leases)):], locks[len(req.Locks):], req.Last
	}
	return all, nil
}

// CheckSuccession fails unless the server would let another client succeed this one. The caller
// must not hold the mutex.
func (c *Client) CheckSuccession(ctx context.Context) error {
	switch _, err := rpc.Call(ctx, c.channels[Priority].pool, wire.Inherit, &wire.InheritRequest{}); {
	case wire.CodeOf(err) == wire.CodeSessionLost:
		return nil
	case wire.Unsupported(err), wire.CodeOf(err) == wire.Code(syscall.EACCES), wire.CodeOf(err) == wire.Code(syscall.EPERM):
		return wire.Errorf(syscall.ENOTSUP, "the metadata server is too old to pass on the mount's locks and open files: upgrade it first")
	default:
		return err
	}
}
