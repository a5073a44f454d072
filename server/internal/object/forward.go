package object

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

// forward makes a change on the other copies. They come first, so the primary
// never shows what they lack.
func (s *Server) forward(g *group, o *wire.Object, change func(peer, *wire.Object) error) error {
	if g.role != leads {
		return nil
	}
	if err := g.require(len(g.Members)); err != nil || len(g.peers) == 0 {
		return err
	}
	// A request that the primary would refuse must reach no other copy.
	state, err := s.store.Stat(store.Request{Object: o})
	if err != nil {
		return err
	}
	copies, err := g.eachPeer(func(p peer) error {
		if o.End < state.Length {
			// What a joiner has not been sent yet, or a member has lost, must not turn into a hole.
			return change(p, &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: o.Generation, Cuts: o.Cuts, End: state.Length, Size: o.Size})
		}
		return change(p, o)
	})
	return s.compareIfFailed(g, cmp.Or(err, g.require(copies)))
}

// eachPeer calls do for all peers at once, and leaves out those that are dropped.
// It returns how many members are left, with this one.
func (g *group) eachPeer(do func(peer) error) (members int, failure error) {
	errs := make([]error, len(g.peers))
	var others sync.WaitGroup
	for i, p := range g.peers {
		if i < len(g.peers)-1 {
			others.Go(func() { errs[i] = do(p) })
		} else {
			errs[i] = do(p)
		}
	}
	others.Wait()
	members = len(g.Members)
	for i, err := range errs {
		if !errors.Is(err, errDropped) {
			failure = cmp.Or(failure, err)
		} else if !g.peers[i].joining {
			members--
		}
	}
	return members, failure
}

// require refuses a change that only so many members would have.
func (g *group) require(members int) error {
	if members >= int(g.MinCopies) {
		return nil
	}
	return wire.Failf(wire.CodeUnavailable, "writes need %d current copies (min-copies), and group %d has %d", g.MinCopies, g.Id, members)
}

// requireSynced is require for a sync. An old copy counts too if it has synced
// every write to the object, since the sync then covers nothing new.
func (s *Server) requireSynced(ctx context.Context, g *group, o *wire.Object, members int) error {
	refusal := g.require(members)
	if refusal == nil || members < len(g.Members) {
		return refusal
	}
	reply, err := rpc.Call(ctx, s.meta, wire.Owners, &wire.OwnersRequest{Group: g.Id, Objects: []*wire.Object{o}})
	if err != nil || len(reply.Owners) != 1 || reply.Owners[0].Ownership != wire.Ownership_OWNERSHIP_LIVE {
		return refusal
	}
	for _, former := range g.Former {
		if !slices.Contains(g.Members, former.Server) && former.Covers(reply.Owners[0].Written, true) {
			members++
		}
	}
	if g.require(members) != nil {
		return refusal
	}
	return nil
}

// compareIfFailed has the copies compared after a change that some may have taken.
func (s *Server) compareIfFailed(g *group, err error) error {
	if err != nil && len(g.peers) > 0 {
		s.replication.Suspect(g.Id)
	}
	return err
}
