package peers

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/pause"
	"github.com/pfs/pfs/server/internal/object/replication"
)

// Write forwards a write. It fills in the access.
func (p Peer) Write(ctx context.Context, req *wire.WriteRequest, payload []byte) error {
	return p.call(ctx, peerWrite, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		req.Access = a
		state, err := rpc.Send(ctx, pool, wire.Write, req, [][]byte{payload})
		p.client.Changed(req.Object, state)
		return err
	})
}

// Space forwards a punch or a reservation. It fills in the access.
func (p Peer) Space(ctx context.Context, req *wire.SpaceRequest) error {
	return p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		req.Access = a
		state, err := rpc.Call(ctx, pool, wire.Space, req)
		p.client.Changed(req.Object, state)
		return err
	})
}

// Patch implements [replication.Replica].
func (p Peer) Patch(ctx context.Context, o *wire.Object, runs []*wire.Run, data []byte, guessed bool) error {
	return p.Write(ctx, &wire.WriteRequest{Object: o, Runs: runs, Mending: true, Guessed: guessed}, data)
}

// Punch implements [replication.Replica].
func (p Peer) Punch(ctx context.Context, o *wire.Object, hole *wire.Span) error {
	return p.Space(ctx, &wire.SpaceRequest{Object: o, Offset: hole.Start, Length: hole.End - hole.Start, Punch: true, Mending: true})
}

// Read implements [replication.Replica].
func (p Peer) Read(ctx context.Context, o *wire.Object, runs []*wire.Run, out []byte) error {
	short := false
	err := p.call(ctx, peerLook, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Receive(ctx, pool, wire.Read, &wire.ReadRequest{Access: a, Object: o, Runs: runs}, func(_ *wire.ObjectState, size int) ([][]byte, error) {
			if short = size != len(out); short {
				return nil, replication.ErrShortCopy
			}
			return [][]byte{out}, nil
		})
		if short {
			return nil
		}
		return err
	})
	if short {
		return replication.ErrShortCopy
	}
	return err
}

// Sync implements [replication.Replica].
func (p Peer) Sync(ctx context.Context, o *wire.Object) error {
	return p.call(ctx, peerSync, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.Sync, &wire.ObjectRequest{Access: a, Object: o})
		return err
	})
}

// Digest implements [replication.Replica].
func (p Peer) Digest(ctx context.Context, o *wire.Object, off int64, verify bool) (d *wire.Digest, err error) {
	err = p.call(ctx, peerLook, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) (err error) {
		d, err = digestFrom(ctx, pool, &wire.DigestRequest{Access: a, Object: o, Offset: off, Verify: verify})
		return err
	})
	return d, err
}

// digestFrom also tells unknown from missing for a server of the first release. That
// fails a digest that it can't make, and counts an object with a bad header as missing.
func digestFrom(ctx context.Context, pool *rpc.Pool, req *wire.DigestRequest) (*wire.Digest, error) {
	d, err := rpc.Call(ctx, pool, wire.GetDigest, req)
	if err == nil && req.Verify && !d.Exists && d.Unknown == "" {
		first := &wire.Object{Ino: req.Object.Ino, Index: req.Object.Index, Group: req.Object.Group}
		if _, err = rpc.Call(ctx, pool, wire.Stat, &wire.ObjectRequest{Access: req.Access, Object: first}); wire.CodeOf(err) == wire.CodeStaleGeneration {
			err = nil
		}
	}
	if answered(err) && wire.CodeOf(err) == wire.Code(syscall.EIO) {
		return &wire.Digest{Unknown: err.Error()}, nil
	}
	return d, err
}

// Shape implements [replication.Replica].
func (p Peer) Shape(ctx context.Context, o *wire.Object, length int64, lost []*wire.Span) error {
	return p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.Shape, &wire.ShapeRequest{Access: a, Object: o, Length: length, Lost: lost})
		return err
	})
}

// Quarantine implements [replication.Replica].
func (p Peer) Quarantine(ctx context.Context, o *wire.Object, length int64, hold bool) error {
	unsupported := false
	err := p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.QuarantineCopy, &wire.ShapeRequest{Access: a, Object: o, Length: length, Hold: hold})
		if unsupported = wire.Unsupported(err); unsupported {
			return nil
		}
		return err
	})
	if unsupported {
		return replication.ErrNoQuarantine
	}
	return err
}

// ApplyPending implements [replication.Replica].
func (p Peer) ApplyPending(ctx context.Context, objects []*wire.Object, remove bool) error {
	return p.call(ctx, peerChange, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) error {
		_, err := rpc.Call(ctx, pool, wire.DoChores, &wire.ChoreRequest{Access: a, Group: p.group, Delete: remove, Objects: objects})
		return err
	})
}

// List implements [replication.Replica].
func (p Peer) List(ctx context.Context, group uint32, after format.Name) (names []format.Name, last bool, err error) {
	var reply *wire.ListReply
	err = p.call(ctx, peerListing, func(ctx context.Context, pool *rpc.Pool, a *wire.Access) (err error) {
		reply, err = rpc.Call(ctx, pool, wire.List, &wire.ListRequest{Access: a, Group: group, AfterIno: after.Ino, AfterIndex: after.Index})
		return err
	})
	for i := range min(len(reply.GetInos()), len(reply.GetIndexes())) {
		names = append(names, format.Name{Ino: reply.Inos[i], Index: reply.Indexes[i]})
	}
	return names, reply.GetLast(), err
}

// promote has a joiner made a member, unless it has missed a write.
func (p Peer) promote(ctx context.Context) error {
	for now, access, err := p.now(); err == nil && now.Joining; now, access, err = p.now() {
		// Giving up would mean comparing all of it again.
		if err := p.report(ctx, access, &wire.MemberRequest{CaughtUp: true}); rpc.Temporary(err) && ctx.Err() == nil {
			pause.For(ctx, retryPause)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// A successor is the primary of a group that this server leaves.
type successor struct {
	views *clusterview.Tracker
	group uint32
	path  *reach.Path
}

func (s successor) Digest(ctx context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	v := s.views.Current()
	g := v.Groups[s.group]
	if g == nil {
		return nil, clusterview.NotServed(s.group, 0)
	}
	access := &wire.Access{MapVersion: v.Version, GroupEpoch: g.Epoch}
	var d *wire.Digest
	err := s.path.Call(func(pool *rpc.Pool) (err error) {
		d, err = digestFrom(ctx, pool, &wire.DigestRequest{Access: access, Object: o, Offset: off, Verify: verify})
		return err
	})
	if err != nil {
		return nil, wire.Failf(wire.CodeUnavailable, "the primary of group %d: %v", s.group, err)
	}
	return d, nil
}
