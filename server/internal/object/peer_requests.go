package object

import (
	"context"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

func (p peer) read(ctx context.Context, o *wire.Object, runs []*wire.Run, out []byte) error {
	return p.call(ctx, peerLook, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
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
	return p.call(ctx, peerWrite, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Send(ctx, pool, wire.Write, &wire.WriteRequest{Access: a, Object: req.Object, Runs: req.Runs, Stamp: req.Stamp}, [][]byte{payload})
		return err
	})
}

func (p peer) space(ctx context.Context, req *wire.SpaceRequest) error {
	return p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		own := &wire.SpaceRequest{Access: a, Object: req.Object, Offset: req.Offset, Length: req.Length, Punch: req.Punch, Reserve: req.Reserve, Stamp: req.Stamp}
		_, err := rpc.Call(ctx, pool, wire.Space, own)
		return err
	})
}

func (p peer) sync(ctx context.Context, o *wire.Object) error {
	return p.call(ctx, peerSync, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.Sync, &wire.ObjectRequest{Access: a, Object: o})
		return err
	})
}

func (p peer) digest(ctx context.Context, o *wire.Object, off int64, verify bool) (d *wire.Digest, err error) {
	err = p.call(ctx, peerLook, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) (err error) {
		d, err = rpc.Call(ctx, pool, wire.GetDigest, &wire.DigestRequest{Access: a, Object: o, Offset: off, Verify: verify})
		return err
	})
	return d, err
}

func (p peer) shape(ctx context.Context, o *wire.Object, length int64, lost []*wire.Span) error {
	return p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.Shape, &wire.ShapeRequest{Access: a, Object: o, Length: length, Lost: lost})
		return err
	})
}

func (p peer) chores(ctx context.Context, objects []*wire.Object, remove bool) error {
	return p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.DoChores, &wire.ChoreRequest{Access: a, Group: p.group, Delete: remove, Objects: objects})
		return err
	})
}

func (p peer) list(ctx context.Context, group uint32) (names []store.Name, err error) {
	for last := false; !last && err == nil; {
		err = p.call(ctx, peerListing, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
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
