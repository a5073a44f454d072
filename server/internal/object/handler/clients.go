package handler

import (
	"cmp"
	"context"
	"sync"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/layers"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/validate"
)

func (h *Handler) read(ctx context.Context, req *wire.ReadRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	size, err := validate.Runs(req.Runs)
	if err != nil {
		return nil, err
	}
	// A read that is sent straight from the file leaves this untouched, and counts against its client all the same.
	out, err := p.Buffer(size)
	if err != nil {
		return nil, err
	}
	if req.Object.Snapshot() != 0 {
		return h.readHeld(ctx, req, p, out)
	}
	return h.serve(ctx, req, rangelock.Read(req.Runs), req.Runs, func(_ *clusterview.Group, r store.Request) (*wire.ObjectState, error) {
		if req.Unchecked && p.SendsFiles() && worthSendFile(req.Runs) {
			direct, state, err := h.Store.ReadUnchecked(r, req.Runs)
			if direct != nil {
				p.SendFile(direct.File, direct.Extents, direct.Release)
			}
			if direct != nil || err != nil {
				return state, err
			}
		}
		n, state, err := h.Store.Read(r, req.Runs, out)
		if err == nil {
			p.Append(out[:n])
		}
		return state, err
	})
}

// worthSendFile reports whether the pieces are long enough for a system call each.
func worthSendFile(runs []*wire.Run) bool {
	var pieces, bytes int64
	for _, r := range runs {
		pieces, bytes = pieces+r.Count, bytes+r.Count*r.Length
	}
	return bytes >= pieces*(16<<10)
}

func (h *Handler) stat(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	if req.Object.Snapshot() != 0 {
		return h.look(ctx, req, rangelock.Read(nil), nil, func(layers.Held) error { return nil })
	}
	if req.Access.GetSession() == 0 {
		h.Quotas.Await(req.Object) // the metadata server charges what it finds
	}
	return h.serve(ctx, req, rangelock.Read(nil), nil, func(_ *clusterview.Group, r store.Request) (*wire.ObjectState, error) {
		return h.Store.Stat(r)
	})
}

func (h *Handler) write(ctx context.Context, req *wire.WriteRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	size, err := validate.Runs(req.Runs)
	if err != nil {
		return nil, err
	}
	if size != len(p.Received) {
		return nil, validate.Invalid("the runs have %d bytes, but the payload has %d", size, len(p.Received))
	}
	if err := validate.Growth(req.Access, req.Object, span.Reach(req.Runs)); err != nil {
		return nil, err
	}
	saving := h.Layers.Begin(req.Object)
	defer saving.End(ctx)
	state, err := h.serve(ctx, req, rangelock.Write(req.Runs), req.Runs, func(g *clusterview.Group, r store.Request) (*wire.ObjectState, error) {
		if err := h.Room(ctx, req.Object, req.Runs, int64(size)); err != nil {
			return nil, err
		}
		if err := saving.BeforeWrite(ctx, g, r, req.Runs); err != nil {
			return nil, err
		}
		err := h.forward(g, req.Object, func(to peers.Peer, o *wire.Object) error {
			return to.Write(ctx, &wire.WriteRequest{Object: o, Runs: req.Runs, Stamp: req.Stamp}, p.Received)
		})
		if err != nil {
			return nil, err
		}
		// The protocol calls a repair "mending". Only a primary may ask for one.
		r.Stamp, r.Repairing = req.Stamp, req.Mending && g.Role == clusterview.Follows
		r.Guessed, r.Spare = req.Guessed && r.Repairing, g.Role == clusterview.Follows
		state, err := h.Store.Write(r, req.Runs, p.Received)
		return state, h.compareIfFailed(g, err)
	})
	return state, h.unlessTrashYields(ctx, req.Object, int64(size), err)
}

// sync holds no lock while the disks work: it covers what was answered before it came.
func (h *Handler) sync(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	var g *clusterview.Group
	state, err := h.serve(ctx, req, rangelock.Read(nil), nil, func(admitted *clusterview.Group, r store.Request) (*wire.ObjectState, error) {
		if g = admitted; g.Role != clusterview.Leads {
			// A repair names generations without their cuts, so a follower must not advance here.
			return &wire.ObjectState{}, nil
		}
		return h.Store.Stat(r)
	})
	if err != nil {
		return nil, err
	}
	var others sync.WaitGroup
	var ofOthers error
	members := len(g.Members)
	if len(g.Peers) > 0 {
		others.Go(func() {
			members, ofOthers = h.Peers.Each(g, func(p peers.Peer) error { return p.Sync(ctx, req.Object) })
		})
	}
	if err = h.Store.Sync(req.Object); err == nil {
		h.ReportProgress(ctx)
	}
	others.Wait()
	if err = cmp.Or(err, ofOthers); err == nil && g.Role == clusterview.Leads {
		err = h.Peers.RequireSynced(ctx, g, req.Object, members)
	}
	return answer(g, state, err)
}

func (h *Handler) seek(ctx context.Context, req *wire.SeekRequest) (*wire.SeekReply, error) {
	if err := validate.Range(req.Offset, 0); err != nil {
		return nil, err
	}
	if req.Object.Snapshot() != 0 {
		return h.seekHeld(ctx, req)
	}
	reply := &wire.SeekReply{}
	_, err := h.serve(ctx, req, rangelock.ReadAll(), nil, func(_ *clusterview.Group, r store.Request) (_ *wire.ObjectState, err error) {
		reply.Offset, err = h.Store.Seek(r, req.Offset, req.Hole)
		return &wire.ObjectState{}, err
	})
	return reply, err
}
