package handler

import (
	"cmp"
	"context"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/store/allocation"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
	"github.com/pfs/pfs/server/internal/object/validate"
)

// Room refuses a change that would eat into the disk's reserve. One within what the
// object has allocated takes none.
func (h *Handler) Room(ctx context.Context, o *wire.Object, runs []*wire.Run, bytes int64) error {
	err := h.Reserve.Admit(bytes, func() (disk, object bool, err error) {
		survey, exists, err := h.Store.Survey(o, runs)
		return survey.Bytes > 0, !exists, err
	})
	if h.Reserve.TakeFilled() {
		h.ReportDisk(ctx)
	}
	return err
}

func (h *Handler) space(ctx context.Context, req *wire.SpaceRequest) (*wire.ObjectState, error) {
	if err := validate.Range(req.Offset, req.Length); err != nil {
		return nil, err
	}
	whole := span.Of(req.Offset, req.Offset+req.Length)
	release, err := validate.Spans(req.Release, whole.Widen(format.BlockSize))
	if err == nil && req.Reserve {
		err = validate.Growth(req.Access, req.Object, whole.Hi)
	}
	if err != nil {
		return nil, err
	}
	// The range may be far too long to repair as a whole.
	start := []*wire.Run{{Offset: req.Offset, Length: 1, Count: 1}}
	var lacking int64 // how much of the range has no disk yet
	saving := h.Layers.Begin(req.Object)
	defer saving.End(ctx)
	state, err := h.serve(ctx, req, rangelock.Write(span.Runs(whole)), start, func(g *clusterview.Group, r store.Request) (*wire.ObjectState, error) {
		if req.Punch {
			if err := saving.BeforePunch(ctx, g, r, whole); err != nil {
				return nil, err
			}
		}
		switch {
		case len(req.Release) > 0:
			return h.release(ctx, g, r, req, release)
		case req.Reserve:
			survey, _, err := h.Store.Survey(req.Object, span.Runs(whole))
			if err != nil {
				return nil, err
			}
			lacking = survey.Bytes
			return h.reserve(ctx, g, r, req, whole, survey)
		}
		return h.changeSpace(ctx, g, r, req)
	})
	if req.Punch {
		lacking = max(lacking, min(req.Length, wire.MaxPayload)) // for the blocks that snapshots hold
	}
	if req.Reserve || req.Punch {
		err = h.unlessTrashYields(ctx, req.Object, lacking, err)
	}
	return state, err
}

// changeSpace punches or reserves on every copy.
func (h *Handler) changeSpace(ctx context.Context, g *clusterview.Group, r store.Request, req *wire.SpaceRequest) (*wire.ObjectState, error) {
	err := h.forward(g, req.Object, func(to peers.Peer, o *wire.Object) error {
		return to.Space(ctx, &wire.SpaceRequest{Object: o, Offset: req.Offset, Length: req.Length, Punch: req.Punch, Reserve: req.Reserve, Stamp: req.Stamp})
	})
	if err != nil {
		return nil, err
	}
	r.Stamp, r.Repairing = req.Stamp, req.Mending && g.Role == clusterview.Follows
	state, err := h.Store.Space(r, req.Offset, req.Length, req.Punch, req.Reserve)
	return state, h.compareIfFailed(g, err)
}

// reserve leaves no copy with more disk if one of them is full. Its reply says what it has added,
// so that the client can undo that if another of the file's objects does not fit.
func (h *Handler) reserve(ctx context.Context, g *clusterview.Group, r store.Request, req *wire.SpaceRequest, whole span.Span, survey allocation.Survey) (*wire.ObjectState, error) {
	if err := h.Room(ctx, req.Object, span.Runs(whole), survey.Bytes); err != nil {
		return nil, err
	}
	state, err := h.changeSpace(ctx, g, r, req)
	switch {
	case err == nil && g.Role == clusterview.Leads:
		state.Added = survey.Missing.Wire()
	case watchdog.IsFull(err) && len(survey.Missing) > 0 && len(g.Peers) > 0:
		_, _ = h.release(ctx, g, r, req, survey.Missing) // the refusal is what matters
	}
	return state, err
}

// release undoes, on every copy, the reservation of some blocks of a request's range.
func (h *Handler) release(ctx context.Context, g *clusterview.Group, r store.Request, req *wire.SpaceRequest, blocks span.Set) (*wire.ObjectState, error) {
	err := h.forward(g, req.Object, func(to peers.Peer, o *wire.Object) error {
		return to.Space(ctx, &wire.SpaceRequest{Object: o, Offset: req.Offset, Length: req.Length, Release: blocks.Wire()})
	})
	if err != nil {
		return nil, err
	}
	return h.Store.Release(r, blocks)
}

func (h *Handler) reserved(ctx context.Context, req *wire.SeekRequest) (*wire.ReservedReply, error) {
	if err := validate.Range(req.Offset, 0); err != nil {
		return nil, err
	}
	reply := &wire.ReservedReply{}
	if req.Object.Snapshot() != 0 {
		return reply, nil // a snapshot holds no reservations
	}
	_, err := h.serve(ctx, req, rangelock.ReadAll(), nil, func(_ *clusterview.Group, r store.Request) (*wire.ObjectState, error) {
		// This applies the cuts, which may take reservations with them.
		state, err := h.Store.Stat(r)
		if err != nil {
			return nil, err
		}
		spans, next, err := h.Store.Reserved(req.Object, req.Offset)
		reply.Spans, reply.Next = spans.Wire(), next
		return state, err
	})
	return reply, err
}

func (h *Handler) reserveCopy(ctx context.Context, req *wire.ReserveRequest) (*wire.Empty, error) {
	within := span.Of(req.Within.GetStart(), req.Within.GetEnd())
	spans, err := validate.Spans(req.Spans, span.All())
	if err = cmp.Or(err, validate.Range(within.Lo, within.Len())); err != nil {
		return nil, err
	}
	return h.reshape(ctx, &wire.ShapeRequest{Access: req.Access, Object: req.Object}, func() error {
		return h.Store.ReserveCopy(req.Object, within, spans, h.Reserve.Take)
	})
}
