package handler

import (
	"context"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/layers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/validate"
)

// A heldRequest is a request about a snapshot's object, as it concerns the live one.
type heldRequest struct {
	objectRequest
	live *wire.Object
}

func (r heldRequest) GetObject() *wire.Object { return r.live }

// look is serve for a request about an object in a snapshot.
func (h *Handler) look(ctx context.Context, req objectRequest, claim rangelock.Claim, runs []*wire.Run, do func(layers.Held) error) (*wire.ObjectState, error) {
	o := req.GetObject()
	work := h.Layers.Begin(o)
	defer work.End(ctx)
	live := heldRequest{req, &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group}}
	return h.serve(ctx, live, claim, runs, func(g *clusterview.Group, _ store.Request) (*wire.ObjectState, error) {
		if g.Role != clusterview.Leads {
			return nil, clusterview.NotServed(g.Id, g.Epoch)
		}
		held, err := work.Open(ctx, g, o)
		if err == nil {
			err = do(held)
		}
		return &wire.ObjectState{Length: held.Length()}, err
	})
}

func (h *Handler) readHeld(ctx context.Context, req *wire.ReadRequest, p *rpc.Payload, out []byte) (*wire.ObjectState, error) {
	return h.look(ctx, req, rangelock.Read(req.Runs), req.Runs, func(held layers.Held) error {
		n, err := held.Read(req.Runs, out)
		if err == nil {
			p.Append(out[:n])
		}
		return err
	})
}

func (h *Handler) seekHeld(ctx context.Context, req *wire.SeekRequest) (*wire.SeekReply, error) {
	reply := &wire.SeekReply{}
	_, err := h.look(ctx, req, rangelock.ReadAll(), nil, func(held layers.Held) (err error) {
		reply.Offset, err = held.Next(req.Offset, req.Hole)
		return err
	})
	return reply, err
}

func (h *Handler) workOnLayers(ctx context.Context, req *wire.LayerWork) (*wire.LayerProgress, error) {
	if err := validate.Range(req.GetCut(), req.Progress.GetOffset()); err != nil {
		return nil, err
	}
	progress, err := h.workLocked(ctx, req)
	return progress, h.unlessTrashYields(ctx, req.Object, wire.MaxPayload, err)
}

func (h *Handler) workLocked(ctx context.Context, req *wire.LayerWork) (*wire.LayerProgress, error) {
	work := h.Layers.Begin(req.Object)
	defer work.End(ctx)
	g, lock, err := h.enter(ctx, req.Access, req.Object, rangelock.WriteAll())
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if g.Role != clusterview.Leads {
		return nil, clusterview.NotServed(g.Id, g.Epoch)
	}
	return work.Work(ctx, g, req)
}

func (h *Handler) syncAll(ctx context.Context, _ *wire.Empty) (*wire.Empty, error) {
	return &wire.Empty{}, h.Store.SyncAll(ctx)
}
