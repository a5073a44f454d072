package handler

import (
	"cmp"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/store"
)

// forward makes a change on the other copies. They come first, so the primary
// never shows what they lack.
func (h *Handler) forward(g *clusterview.Group, o *wire.Object, change func(peers.Peer, *wire.Object) error) error {
	if g.Role != clusterview.Leads {
		return nil
	}
	if err := g.Require(len(g.Members)); err != nil || len(g.Peers) == 0 {
		return err
	}
	// A request that the primary would refuse must reach no other copy.
	state, err := h.Store.Stat(store.Request{Object: o})
	if err != nil {
		return err
	}
	copies, err := h.Peers.Each(g, func(p peers.Peer) error {
		if o.End < state.Length {
			// What a joiner has not been sent yet, or a member has lost, must not turn into a hole.
			return change(p, &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: o.Generation, Cuts: o.Cuts, End: state.Length, Size: o.Size})
		}
		return change(p, o)
	})
	return h.compareIfFailed(g, cmp.Or(err, g.Require(copies)))
}

// compareIfFailed has the copies compared after a change that some may have taken.
func (h *Handler) compareIfFailed(g *clusterview.Group, err error) error {
	if err != nil && len(g.Peers) > 0 {
		h.Repairs.Suspect(g.Id)
	}
	return err
}
