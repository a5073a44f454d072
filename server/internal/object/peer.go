package object

import (
	"context"
	"errors"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

const (
	// A peer that dies is dropped sooner, for its silence. These are for one that
	// only this server can't reach.
	peerTimeout = 10 * time.Second
	syncTimeout = 45 * time.Second
)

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

// call sees a request through. A peer that may have missed a change, or may yet
// get it late, is put out of the group first, whose new epoch then fences it.
func (p peer) call(ctx context.Context, change bool, timeout time.Duration, send func(context.Context, *rpc.Pool, *wire.Access) error) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(p.stay.ended, cancel)()
	for {
		now, access, err := p.now()
		if err != nil {
			return err
		}
		err = send(bounded, now.pool, access)
		full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
		switch code := wire.CodeOf(err); {
		case code == wire.CodeStaleMap && bounded.Err() == nil:
			// The peer has a newer map than this server.
			_ = p.server.gate.await(bounded, access.MapVersion+1)
		case err == nil, !now.joining && (full || code == wire.CodeStaleGeneration):
			return err
		case change:
			return p.drop(ctx, err)
		case code == wire.Code(syscall.EIO) && !rpc.Temporary(err) && !errors.Is(err, rpc.ErrClosed) && bounded.Err() == nil:
			return err
		default:
			return wire.Failf(wire.CodeUnavailable, "I/O server %d: %v", p.id, err)
		}
	}
}

// drop has the peer put out of the group, and returns why it is no longer one.
func (p peer) drop(ctx context.Context, cause error) error {
	for ctx.Err() == nil {
		_, access, err := p.now()
		if err != nil {
			return err
		}
		if p.server.missing.Begin(p.id) {
			p.server.config.Log.Warn("a copy missed a change", zap.Uint32("group", p.group), zap.Uint32("server", p.id), zap.Error(cause))
		}
		if p.report(ctx, access, false) != nil {
			sleep(ctx, redialPause)
		}
	}
	return errStopping
}

var errStopping = wire.Failf(wire.CodeUnavailable, "the I/O server is stopping")

// report tells the metadata server how the peer stands, and waits for the map that follows.
func (p peer) report(ctx context.Context, access *wire.Access, caughtUp bool) error {
	_, err := rpc.Call(ctx, p.server.meta, wire.Member, &wire.MemberRequest{Group: p.group, Epoch: access.GroupEpoch, Server: p.id, CaughtUp: caughtUp})
	if err == nil && caughtUp && p.server.missing.End(p.id) {
		p.server.config.Log.Info("a copy has caught up", zap.Uint32("group", p.group), zap.Uint32("server", p.id))
	}
	if err == nil || wire.CodeOf(err) == wire.CodeStaleMap {
		return p.server.gate.await(ctx, access.MapVersion+1)
	}
	return err
}

func (p peer) read(ctx context.Context, o *wire.Object, runs []*wire.Run, out []byte) error {
	return p.call(ctx, looks, peerTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Receive(ctx, pool, wire.Read, &wire.ReadRequest{Access: a, Object: o, Runs: runs}, func(_ *wire.ObjectState, size int) ([][]byte, error) {
			if size != len(out) {
				return nil, errShortCopy
			}
			return [][]byte{out}, nil
		})
		return err
	})
}

func (p peer) write(ctx context.Context, req *wire.WriteRequest, payload []byte) error {
	return p.call(ctx, changes, peerTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Send(ctx, pool, wire.Write, &wire.WriteRequest{Access: a, Object: req.Object, Runs: req.Runs, Stamp: req.Stamp}, [][]byte{payload})
		return err
	})
}

func (p peer) space(ctx context.Context, req *wire.SpaceRequest) error {
	return p.call(ctx, changes, syncTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		own := &wire.SpaceRequest{Access: a, Object: req.Object, Offset: req.Offset, Length: req.Length, Punch: req.Punch, Reserve: req.Reserve, Stamp: req.Stamp}
		_, err := rpc.Call(ctx, pool, wire.Space, own)
		return err
	})
}

func (p peer) sync(ctx context.Context, o *wire.Object) error {
	return p.call(ctx, changes, syncTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.Sync, &wire.ObjectRequest{Access: a, Object: o})
		return err
	})
}

func (p peer) digest(ctx context.Context, o *wire.Object, off int64, verify bool) (d *wire.Digest, err error) {
	err = p.call(ctx, looks, peerTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) (err error) {
		d, err = rpc.Call(ctx, pool, wire.GetDigest, &wire.DigestRequest{Access: a, Object: o, Offset: off, Verify: verify})
		return err
	})
	return d, err
}

func (p peer) shape(ctx context.Context, o *wire.Object, length int64, lost []*wire.Span) error {
	return p.call(ctx, changes, syncTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.Shape, &wire.ShapeRequest{Access: a, Object: o, Length: length, Lost: lost})
		return err
	})
}

func (p peer) chores(ctx context.Context, objects []*wire.Object, remove bool) error {
	return p.call(ctx, changes, syncTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.DoChores, &wire.ChoreRequest{Access: a, Group: p.group, Delete: remove, Objects: objects})
		return err
	})
}

func (p peer) list(ctx context.Context, group uint32) (names []store.Name, err error) {
	for last := false; !last && err == nil; {
		err = p.call(ctx, looks, syncTimeout, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
			req := &wire.ListRequest{Access: a, Group: group}
			if len(names) > 0 {
				req.AfterIno, req.AfterIndex = names[len(names)-1].Ino, names[len(names)-1].Index
			}
			reply, err := rpc.Call(ctx, pool, wire.List, req)
			for i := range min(len(reply.GetInos()), len(reply.GetIndexes())) {
				names = append(names, store.Name{Ino: reply.Inos[i], Index: reply.Indexes[i]})
			}
			last = reply.GetLast()
			return err
		})
	}
	return names, err
}
