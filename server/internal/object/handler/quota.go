package handler

import (
	"context"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/charge"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
)

// charged holds an operation to its file's quotas, if the request's capability asks for that.
func (h *Handler) charged(ctx context.Context, request objectRequest, do operation) operation {
	if request.GetAccess().GetCapability().GetChargeTo() == 0 {
		return do
	}
	var filled []*wire.Run
	admit := h.Quotas.Write
	switch req := request.(type) {
	case *wire.WriteRequest:
		filled = req.Runs
	case *wire.SpaceRequest:
		if admit = h.Quotas.Reshape; req.Reserve {
			filled = span.Runs(span.Of(req.Offset, req.Offset+req.Length))
		}
	default:
		return do
	}
	return func(g *clusterview.Group, r store.Request) (state *wire.ObjectState, _ error) {
		err := admit(ctx, charge.Change{
			Access: request.GetAccess(), Object: r.Object,
			Measure: func() (used, need int64, err error) { return h.Store.Growth(r, filled) },
			Do: func() (err error) {
				state, err = do(g, r)
				return err
			},
		})
		return state, err
	}
}
