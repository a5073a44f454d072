// Package handler serves the requests that an I/O server gets about objects, from clients, from
// the primaries of its groups and from the metadata server.
//
// A request is checked, waits for the map that its sender has seen, takes its range lock, and
// only then is admitted. A primary makes a change on the other copies before its own.
package handler

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/charge"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/layers"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/reserve"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/validate"
)

// A Handler has no state of its own: the range locks order the requests, and the view says
// which are served. Its fields must be set before Route is called.
type Handler struct {
	Server uint32
	Key    auth.Key
	// Now is the time of the metadata server, in nanoseconds, by which capabilities expire.
	Now func() int64
	// ReportProgress follows each sync, so that a rollback of the folder to before it is noticed.
	ReportProgress func(context.Context)
	// ReportDisk tells the metadata server at once that the disk has filled.
	ReportDisk func(context.Context)
	// MakeRoom asks the metadata server to have the trash give way.
	MakeRoom func(context.Context, *wire.RoomRequest) (*wire.RoomReply, error)
	Log      *zap.Logger

	Views   *clusterview.Tracker
	Locks   *rangelock.Table
	Store   *store.Store
	Reserve *reserve.Reserve
	Peers   *peers.Client
	Repairs *replication.Service
	Quotas  *charge.Gate
	Layers  *layers.Keeper
}

// Route makes a server answer with h.
func (h *Handler) Route(s *rpc.Server) {
	handlePayload(s, h, wire.Read, wire.RightRead, h.read)
	handlePayload(s, h, wire.Write, wire.RightWrite, h.write)
	handle(s, h, wire.Stat, 0, h.stat)
	handle(s, h, wire.Sync, 0, h.sync)
	handle(s, h, wire.Space, wire.RightWrite, h.space)
	handle(s, h, wire.Seek, wire.RightRead|wire.RightWrite, h.seek)
	handle(s, h, wire.Reserved, wire.RightRead|wire.RightWrite, h.reserved)

	rpc.Handle(s, wire.DoChores, h.applyPending)
	rpc.Handle(s, wire.List, h.list)
	rpc.Handle(s, wire.GetDigest, h.digest)
	rpc.Handle(s, wire.Shape, h.shape)
	rpc.Handle(s, wire.ReserveCopy, h.reserveCopy)
	rpc.Handle(s, wire.QuarantineCopy, h.quarantineCopy)
	rpc.Handle(s, wire.Inspect, h.inspect)
	rpc.Handle(s, wire.Check, h.check)
	rpc.Handle(s, wire.Measure, h.measure)
	rpc.Handle(s, wire.WorkOnLayers, h.workOnLayers)
	rpc.Handle(s, wire.SyncAll, h.syncAll)
	quarantineHandler{h.Store.Quarantine().Area, h.Log}.route(s)
}

// Whether a request would do harm if it landed late.
const (
	looks   = false
	changes = true
)

// enter checks what all requests have in common, and waits for the request's map
// and for its range lock, which the caller must release.
func (h *Handler) enter(ctx context.Context, a *wire.Access, o *wire.Object, claim rangelock.Claim) (*clusterview.Group, *rangelock.Lock, error) {
	if err := cmp.Or(validate.Object(o), h.Views.Await(ctx, a.GetMapVersion())); err != nil {
		return nil, nil, err
	}
	lock, err := h.Locks.Take(ctx, o, claim)
	if err != nil {
		return nil, nil, err
	}
	g, err := h.Views.Admit(a, o.Group, claim.Changes())
	if err == nil && !claim.Changes() && lock.Overtook() {
		if err = h.awaitLength(ctx, lock, o, claim.End()); err == nil {
			g, err = h.Views.Admit(a, o.Group, looks)
		}
	}
	if err != nil {
		lock.Release()
	}
	return g, lock, err
}

// awaitLength makes a request that finds the object's end wait for the earlier
// changes that move it. Their sessions may have been evicted since, and must not
// seem to write later. end is how far the request reads, or 0 if it asks for the length.
func (h *Handler) awaitLength(ctx context.Context, lock *rangelock.Lock, o *wire.Object, end int64) error {
	// A failure here is one that the request itself is about to meet.
	state, _ := h.Store.Stat(store.Request{Object: o})
	if end > 0 && end <= state.GetLength() {
		return nil
	}
	return lock.AwaitGrowth(ctx, state.GetLength())
}

// answer completes a state with what only the group knows.
func answer(g *clusterview.Group, state *wire.ObjectState, err error) (*wire.ObjectState, error) {
	if err == nil {
		state.Losses = g.Losses
	}
	return state, err
}
