package handler

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
)

// roomTimeout bounds the question whether the trash can give way.
const roomTimeout = 2 * time.Second

// unlessTrashYields turns a primary's ENOSPC into an error on which the client tries again, unless the metadata
// server says that the trash has nothing to give up for that many bytes. It must be called without the range
// lock, which the deletes may have to wait for.
func (h *Handler) unlessTrashYields(ctx context.Context, o *wire.Object, bytes int64, failure error) error {
	if wire.CodeOf(failure) != wire.Code(syscall.ENOSPC) {
		return failure
	}
	// The trash gives way, and new files go elsewhere, by what the metadata server knows of the disk.
	// Writes that were admitted side by side may have filled it without the reserve noticing.
	h.ReportDisk(ctx)
	if g := h.Views.Current().Groups[o.GetGroup()]; g == nil || g.Role != clusterview.Leads {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	if reply, err := h.MakeRoom(ctx, &wire.RoomRequest{Group: o.Group, Bytes: bytes}); reply.GetComing() || rpc.Temporary(err) || ctx.Err() != nil {
		return wire.Failf(wire.CodeUnavailable, "%v, but the trash may make room", failure)
	}
	return failure
}
