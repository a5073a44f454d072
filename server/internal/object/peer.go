package object

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// A peer that hangs is dropped sooner, for its silence. These are for one that
	// is busy, or that only this server can't reach.
	peerTimeout = 10 * time.Second
	syncTimeout = 45 * time.Second
	// reconnectTime is how long a peer may be out of reach before it is given up.
	reconnectTime = 2 * time.Second
	// dropTimeout outlasts the lease of an earlier primary, which can't be dropped sooner.
	dropTimeout = 15 * time.Second

	firstRetryPause = 5 * time.Millisecond
)

// A requestKind says what hangs on a request to a peer.
type requestKind struct {
	timeout time.Duration
	// needed means that a peer which misses the request is no longer current.
	needed bool
	// ordered means that it would do harm if it landed after later ones.
	ordered bool
}

var (
	peerLook    = requestKind{timeout: peerTimeout}
	peerListing = requestKind{timeout: syncTimeout}
	peerSync    = requestKind{timeout: syncTimeout, needed: true}
	peerWrite   = requestKind{timeout: peerTimeout, needed: true, ordered: true}
	peerChange  = requestKind{timeout: syncTimeout, needed: true, ordered: true}
)

// doubt remembers the group's last epoch in which a change was sent to a peer and
// not answered. That change may still land, so the peer is asked nothing more in
// that epoch. Once it has taken a request of a later one, it refuses the change.
type doubt struct{ below atomic.Uint64 }

func (d *doubt) add(epoch uint64) {
	for old := d.below.Load(); old <= epoch && !d.below.CompareAndSwap(old, epoch+1); {
		old = d.below.Load()
	}
}

func (d *doubt) covers(epoch uint64) bool { return epoch < d.below.Load() }

// A peer is another server of a group that this one leads.
type peer struct {
	server  *Server
	group   uint32
	id      uint32
	joining bool
	stay    *stay
	pool    *rpc.Pool
	// primarySince names the term of this server as the primary.
	primarySince uint64
}

// errDropped means that the group has gone on without the peer.
var errDropped = wire.Failf(wire.CodeUnavailable, "a server has left the group")

// now returns the peer in the current view, and the access for a request to it.
func (p peer) now() (peer, *wire.Access, error) {
	v := p.server.gate.current()
	g := v.groups[p.group]
	if now, ok := g.peer(p.id); ok && now.stay == p.stay {
		return now, &wire.Access{MapVersion: v.version, GroupEpoch: g.Epoch, FromPrimary: true}, nil
	}
	if g == nil || g.role != leads || g.PrimarySince != p.primarySince {
		return p, nil, notServed(p.group, 0)
	}
	return p, nil, errDropped
}

// A sender makes one attempt at a request.
type sender func(context.Context, *rpc.Pool, *wire.Access) error

// call sees a request through. A peer that still lacks a change that it needs is
// put out of the group before call returns, or else the request fails.
func (p peer) call(ctx context.Context, kind requestKind, send sender) error {
	err := p.persist(ctx, kind, send)
	if err == nil {
		return nil
	}
	now, _, gone := p.now()
	full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	switch code := wire.CodeOf(err); {
	case gone != nil:
		return gone
	case !now.joining && (full || code == wire.CodeStaleGeneration):
		return p.blame(code, err)
	case kind.needed:
		return p.drop(ctx, err)
	case code == wire.Code(syscall.EIO) && answered(err):
		return p.blame(code, err)
	}
	return p.blame(wire.CodeUnavailable, err)
}

func (p peer) blame(code wire.Code, cause error) error {
	return wire.Failf(code, "I/O server %d: %v", p.id, cause)
}

// answered reports whether the fate of a failed request is known.
func answered(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok && !errors.Is(err, rpc.ErrClosed)
}

// persist repeats a request while the peer is busy, and for a short time while it is out of reach.
func (p peer) persist(ctx context.Context, kind requestKind, send sender) error {
	ctx, cancel := context.WithTimeout(ctx, kind.timeout)
	defer cancel()
	defer context.AfterFunc(p.stay.ended, cancel)()
	var unreachable time.Time // since when
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstRetryPause), redialPause) {
		now, access, err := p.now()
		if err != nil {
			return err
		}
		err = now.attempt(ctx, kind, access, send)
		switch code := wire.CodeOf(err); {
		case err == nil || ctx.Err() != nil:
			return err
		case code == wire.CodeStaleMap:
			// The peer has a newer map than this server, or the epoch has been raised.
			_ = p.server.gate.await(ctx, access.MapVersion+1)
			continue
		case code == wire.CodeUnavailable:
		case answered(err):
			return err
		case unreachable.IsZero():
			unreachable = time.Now()
		case time.Since(unreachable) > reconnectTime:
			return err
		}
		sleep(ctx, pause)
	}
}

// attempt sends the request, unless an earlier one must be fenced first.
func (p peer) attempt(ctx context.Context, kind requestKind, access *wire.Access, send sender) error {
	if p.stay.doubt.covers(access.GroupEpoch) {
		return p.fence(ctx, access)
	}
	err := send(ctx, p.pool, access)
	if err != nil && kind.ordered && !answered(err) {
		p.stay.doubt.add(access.GroupEpoch)
	}
	return err
}

// fence has the group's epoch raised. It returns why the request has to be made again.
func (p peer) fence(ctx context.Context, access *wire.Access) error {
	// A new epoch disturbs every client, and is of no use while the peer is out of reach.
	if _, _, err := p.pool.Connect(ctx); err != nil {
		return err
	}
	if err := p.report(ctx, access, &wire.MemberRequest{Fence: true}); err != nil {
		return wire.Failf(wire.CodeUnavailable, "a change to it may still be on its way: %v", err)
	}
	return notServed(p.group, access.GroupEpoch)
}

// drop has the peer put out of the group, and returns why it is no longer one. If
// that takes too long the peer stays, and the change must not be acknowledged.
func (p peer) drop(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, dropTimeout)
	defer cancel()
	for {
		_, access, err := p.now()
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return wire.Failf(wire.CodeUnavailable, "I/O server %d missed a change, and the metadata server has not let group %d go on without it: %v", p.id, p.group, cause)
		}
		if p.server.missing.Begin(p.id) {
			p.server.config.Log.Warn("a copy missed a change", zap.Uint32("group", p.group), zap.Uint32("server", p.id), zap.Error(cause))
		}
		if p.report(ctx, access, &wire.MemberRequest{}) != nil {
			sleep(ctx, redialPause)
		}
	}
}

// report tells the metadata server how the peer stands, and waits for the map that follows.
func (p peer) report(ctx context.Context, access *wire.Access, req *wire.MemberRequest) error {
	req.Group, req.Epoch, req.Server = p.group, access.GroupEpoch, p.id
	_, err := rpc.Call(ctx, p.server.meta, wire.Member, req)
	if err == nil && req.CaughtUp && p.server.missing.End(p.id) {
		p.server.config.Log.Info("a copy has caught up", zap.Uint32("group", p.group), zap.Uint32("server", p.id))
	}
	if err == nil || wire.CodeOf(err) == wire.CodeStaleMap {
		return p.server.gate.await(ctx, access.MapVersion+1)
	}
	return err
}
