package peers

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// peerReserve is for a change that no data depends on.
var peerReserve = requestKind{timeout: syncTimeout}

// reserve gives a joiner the reservations within a range of an object. If its disk or its version
// can't take them, that is the refusal, and no failure.
func (p Peer) reserve(ctx context.Context, o *wire.Object, within *wire.Span, spans []*wire.Span) (refusal, err error) {
	err = p.call(ctx, peerReserve, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.ReserveCopy, &wire.ReserveRequest{Access: a, Object: o, Within: within, Spans: spans})
		if code := wire.CodeOf(err); watchdog.IsFull(err) || wire.Unsupported(err) || code == wire.Code(syscall.EOPNOTSUPP) || code == wire.Code(syscall.EFBIG) {
			refusal, err = err, nil
		}
		return err
	})
	return refusal, err
}
