package handler

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// changesBelow reports whether a request would change any of an object's bytes below an offset.
// A run whose numbers overflow here is refused when the request is validated.
func changesBelow(request objectRequest, sealed int64) bool {
	switch req := request.(type) {
	case *wire.WriteRequest:
		return slices.ContainsFunc(req.Runs, func(r *wire.Run) bool {
			return min(r.Offset, r.Offset+max(r.Count-1, 0)*r.Stride) < sealed
		})
	case *wire.SpaceRequest:
		return req.Punch && req.Offset < sealed
	}
	return false
}
