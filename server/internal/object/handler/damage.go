package handler

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/store"
)

// absentProbe is how long a request that has met damage tries to reach a server with an old copy.
const absentProbe = 500 * time.Millisecond

// joinPatience is how long such a server may answer without joining, before the damage is reported.
const joinPatience = 15 * time.Second

// An operation does a request's work, under its range lock.
type operation func(*clusterview.Group, store.Request) (*wire.ObjectState, error)

// serve does an operation. If the object is damaged, it repairs the runs from the other
// copies and does it again. Damage that is left is reported to the metadata server.
func (h *Handler) serve(ctx context.Context, req objectRequest, claim rangelock.Claim, runs []*wire.Run, do operation) (*wire.ObjectState, error) {
	do = h.charged(ctx, req, do)
	var unrepaired error
	for repaired, o := false, req.GetObject(); ; repaired = true {
		g, lock, err := h.enter(ctx, req.GetAccess(), o, claim)
		if err != nil {
			return nil, err
		}
		code := wire.CodeOf(unrepaired)
		interrupted := code == wire.CodeUnavailable || code == wire.CodeStaleMap
		// A guessed checksum is good enough only once the other copies have been asked.
		state, err := do(g, store.Request{Object: o, Proven: len(g.Peers) > 0 && (!repaired || interrupted), Joining: g.Joiner(h.Server) != nil})
		lock.Release()
		if err == nil && (g.Role == clusterview.Leads || claim.Changes()) {
			state.GroupLost = h.Store.TakeLostGroup(g.Id)
		}
		if err == nil && g.Role == clusterview.Leads {
			h.Repairs.NoteChange(o, state)
			state.Damaged, state.GroupLost = false, false
		}
		switch {
		case wire.CodeOf(err) != wire.Code(syscall.EIO) || g.Role != clusterview.Leads:
			return answer(g, state, err)
		case interrupted:
			return nil, unrepaired // another attempt may do better
		case !repaired:
			// Even if this fails, it may have repaired the primary's own copy.
			unrepaired = h.Repairs.Repair(ctx, o, runs)
		case h.copyIsComing(ctx, g):
			return nil, wire.Failf(wire.CodeUnavailable, "%v; a server that may repair it is about to join", err)
		default:
			h.Repairs.Report(ctx, o, runs)
			return nil, errors.Join(err, unrepaired)
		}
	}
}

// copyIsComing reports whether a server with an old copy is running again, and could not be asked yet.
func (h *Handler) copyIsComing(ctx context.Context, g *clusterview.Group) bool {
	ctx, cancel := context.WithTimeout(ctx, absentProbe)
	defer cancel()
	answers := slices.ContainsFunc(g.OldCopies, func(path *reach.Path) bool { return path.Connect(ctx) == nil })
	if g.NoteOldCopy(answers) < joinPatience && answers {
		return true
	}
	now := h.Views.Current().Groups[g.Id]
	return now == nil || now.Epoch != g.Epoch
}
