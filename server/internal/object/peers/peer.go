package peers

import (
	"context"
	"errors"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/rpc/lazyctx"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/pause"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

const (
	// A peer that hangs is dropped sooner, for its silence. These are for one that
	// is busy, or that this server can't reach even through a relay.
	peerTimeout = 10 * time.Second
	syncTimeout = 45 * time.Second
	// ReconnectTime is how long a peer may be out of reach before it is given up, if no relay reaches it either.
	ReconnectTime = 2 * time.Second
	// dropTimeout outlasts the lease of an earlier primary, which can't be dropped sooner.
	dropTimeout = 15 * time.Second

	firstRetryPause = 5 * time.Millisecond
	retryPause      = 100 * time.Millisecond
)

// A requestKind says how long a request to a peer may take, and what its failure means.
type requestKind struct {
	timeout time.Duration
	// needed means that a peer which misses the request is no longer current.
	needed bool
	// ordered means that it would do harm if it landed after later ones.
	ordered bool
	// source means that other copies may be changed to match its answer.
	source bool
}

var (
	peerLook    = requestKind{timeout: peerTimeout, source: true}
	peerListing = requestKind{timeout: syncTimeout}
	peerSync    = requestKind{timeout: syncTimeout, needed: true}
	peerWrite   = requestKind{timeout: peerTimeout, needed: true, ordered: true}
	peerChange  = requestKind{timeout: syncTimeout, needed: true, ordered: true}
)

// errDropped means that the group has gone on without the peer.
var errDropped = wire.Failf(wire.CodeUnavailable, "a server has left the group")

// A Peer is another server of a group that this one leads, for the length of one term. Its
// requests follow the map by themselves, and fail once that term is over.
type Peer struct {
	clusterview.Peer
	client *Client
	group  uint32
	// primarySince says since when this server has been the primary.
	primarySince uint64
	// unclean is set for a member that has lost power.
	unclean bool
}

// now returns the peer in the current view, and the access for a request to it.
func (p Peer) now() (Peer, *wire.Access, error) {
	v := p.client.Views.Current()
	g := v.Groups[p.group]
	if now, ok := g.Peer(p.ID); ok && now.Term == p.Term {
		return p.client.peer(g, now), &wire.Access{MapVersion: v.Version, GroupEpoch: g.Epoch, FromPrimary: true}, nil
	}
	if g == nil || g.Role != clusterview.Leads || g.PrimarySince != p.primarySince {
		return p, nil, clusterview.NotServed(p.group, 0)
	}
	return p, nil, errDropped
}

// A sender makes one attempt at a request.
type sender func(context.Context, *rpc.Pool, *wire.Access) error

// call repeats a request until it succeeds or is given up. A peer that still lacks a change that it needs is
// put out of the group before call returns, or else the request fails.
func (p Peer) call(ctx context.Context, kind requestKind, send sender) error {
	err := p.persist(ctx, kind, send)
	if err == nil {
		return nil
	}
	now, _, gone := p.now()
	full := watchdog.IsFull(err)
	switch code := wire.CodeOf(err); {
	case gone != nil:
		return gone
	case !now.Joining && (full || code == wire.CodeStaleGeneration):
		return p.blame(code, err)
	case kind.needed:
		return p.drop(ctx, err)
	case code == wire.Code(syscall.EIO) && answered(err):
		return p.blame(code, err)
	}
	return p.blame(wire.CodeUnavailable, err)
}

func (p Peer) blame(code wire.Code, cause error) error {
	return wire.Failf(code, "I/O server %d: %v", p.ID, cause)
}

// answered reports whether the fate of a failed request is known.
func answered(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok && !errors.Is(err, rpc.ErrClosed)
}

// persist repeats a request while the peer is busy, and for a short time while it is out of reach.
func (p Peer) persist(ctx context.Context, kind requestKind, send sender) error {
	limited := p.limit(ctx, kind.timeout)
	defer limited.Cancel(nil)
	ctx = limited
	var unreachable time.Time // since when
	for wait := time.Duration(0); ; wait = min(max(2*wait, firstRetryPause), retryPause) {
		now, access, err := p.now()
		if err != nil {
			return err
		}
		if now.unclean && kind.source {
			// A repair would take its old bytes, and the length that recovery gave it, for a member's.
			// It becomes a joiner as soon as the metadata server hears from this server.
			return wire.Failf(wire.CodeUnavailable, "it has lost power")
		}
		err = now.attempt(ctx, kind, access, send)
		switch code := wire.CodeOf(err); {
		case err == nil || ctx.Err() != nil:
			return err
		case code == wire.CodeStaleMap:
			// The peer has a newer map than this server, or the epoch has been raised.
			_ = p.client.Views.Await(ctx, access.MapVersion+1)
			continue
		case code == wire.CodeUnavailable:
		case answered(err):
			return err
		case unreachable.IsZero():
			unreachable = time.Now()
		case time.Since(unreachable) > ReconnectTime && now.Path.Lost():
			return err
		}
		pause.For(ctx, wait)
	}
}

// limit returns a context whose waits end after the timeout, or with the peer's term.
func (p Peer) limit(ctx context.Context, timeout time.Duration) *lazyctx.Context {
	deadline, term := time.Now().Add(timeout), p.Term
	return lazyctx.New(ctx, func(ctx context.Context) (context.Context, context.CancelCauseFunc) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		stop := context.AfterFunc(term.Ended, cancel)
		return ctx, func(error) {
			stop()
			cancel()
		}
	})
}

// attempt sends the request, unless an earlier one must be fenced first.
func (p Peer) attempt(ctx context.Context, kind requestKind, access *wire.Access, send sender) error {
	if p.Term.NeedsFence(access.GroupEpoch) {
		return p.fence(ctx, access)
	}
	err := p.Path.Call(func(pool *rpc.Pool) error { return send(ctx, pool, access) })
	if err != nil && kind.ordered && !answered(err) {
		p.Term.NoteUnanswered(access.GroupEpoch)
	}
	return err
}

// fence has the group's epoch raised. It returns why the request has to be made again.
func (p Peer) fence(ctx context.Context, access *wire.Access) error {
	// A new epoch disturbs every client, and is of no use while the peer is out of reach.
	if err := p.Path.Connect(ctx); err != nil {
		return err
	}
	if err := p.report(ctx, access, &wire.MemberRequest{Fence: true}); err != nil {
		return wire.Failf(wire.CodeUnavailable, "a change to it may still be on its way: %v", err)
	}
	return clusterview.NotServed(p.group, access.GroupEpoch)
}

// drop has the peer put out of the group, and returns why it is no longer one. If
// that takes too long the peer stays, and the change must not be acknowledged.
func (p Peer) drop(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, dropTimeout)
	defer cancel()
	for {
		_, access, err := p.now()
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return wire.Failf(wire.CodeUnavailable, "I/O server %d missed a change, and the metadata server has not let group %d go on without it: %v", p.ID, p.group, cause)
		}
		if p.client.missing.Begin(p.ID) {
			p.client.Log.Warn("a copy missed a change", zap.Uint32("group", p.group), zap.Uint32("server", p.ID), zap.Error(cause))
		}
		if p.report(ctx, access, &wire.MemberRequest{}) != nil {
			pause.For(ctx, retryPause)
		}
	}
}

// report tells the metadata server how the peer stands, and waits for the map that follows.
func (p Peer) report(ctx context.Context, access *wire.Access, req *wire.MemberRequest) error {
	req.Group, req.Epoch, req.Server = p.group, access.GroupEpoch, p.ID
	_, err := rpc.Call(ctx, p.client.Meta, wire.Member, req)
	if err == nil && req.CaughtUp && p.client.missing.End(p.ID) {
		p.client.Log.Info("a copy has caught up", zap.Uint32("group", p.group), zap.Uint32("server", p.ID))
	}
	if err == nil || wire.CodeOf(err) == wire.CodeStaleMap {
		return p.client.Views.Await(ctx, access.MapVersion+1)
	}
	return err
}
