// Package peers sends a primary's requests to the other copies of its groups.
//
// A change that a peer needs either reaches it, or the peer is out of the group before the
// call returns, or the call fails. So every member has every acknowledged write.
package peers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/replication"
)

// A Client reaches the peers of one I/O server. Its exported fields must be set before it
// is used. It is safe for concurrent use, and holds no lock across a request.
type Client struct {
	Views *clusterview.Tracker
	Meta  *rpc.Pool
	Log   *zap.Logger
	// Changed is given a peer's reply to each change, or nil if there is none.
	Changed func(*wire.Object, *wire.ObjectState)

	// missing has the servers that have been logged as having missed a change.
	missing logonce.Set[uint32]
	latest  atomic.Pointer[translation]
}

// A translation is an assignment as package replication sees it.
type translation struct {
	of *clusterview.Assignment
	replication.View
}

func (c *Client) peer(g *clusterview.Group, p clusterview.Peer) Peer {
	return Peer{p, c, g.Id, g.PrimarySince, slices.Contains(g.Shaken, p.ID)}
}

// Each calls do for all peers of a group at once, and leaves out those that are dropped.
// It returns how many members are left, with this one.
func (c *Client) Each(g *clusterview.Group, do func(Peer) error) (members int, failure error) {
	errs := make([]error, len(g.Peers))
	var others sync.WaitGroup
	for i, p := range g.Peers {
		if i < len(g.Peers)-1 {
			others.Go(func() { errs[i] = do(c.peer(g, p)) })
		} else {
			errs[i] = do(c.peer(g, p))
		}
	}
	others.Wait()
	members = len(g.Members)
	for i, err := range errs {
		if !errors.Is(err, errDropped) {
			failure = cmp.Or(failure, err)
		} else if !g.Peers[i].Joining {
			members--
		}
	}
	return members, failure
}

// Members returns the other members of a group.
func (c *Client) Members(g *clusterview.Group) (members []Peer) {
	for _, p := range g.Peers {
		if !p.Joining {
			members = append(members, c.peer(g, p))
		}
	}
	return members
}

// RequireSynced refuses a sync that too few members have made.
// An old copy counts too if it has synced
// every write to the object, since the sync then covers nothing new.
func (c *Client) RequireSynced(ctx context.Context, g *clusterview.Group, o *wire.Object, members int) error {
	refusal := g.Require(members)
	if refusal == nil || members < len(g.Members) {
		return refusal
	}
	reply, err := rpc.Call(ctx, c.Meta, wire.Owners, &wire.OwnersRequest{Group: g.Id, Objects: []*wire.Object{o}})
	if err != nil || len(reply.Owners) != 1 || reply.Owners[0].Ownership != wire.Ownership_OWNERSHIP_LIVE {
		return refusal
	}
	for _, former := range g.Former {
		if !slices.Contains(g.Members, former.Server) && former.Covers(reply.Owners[0].Written, true) {
			members++
		}
	}
	if g.Require(members) != nil {
		return refusal
	}
	return nil
}

// View returns the server's groups, each with the means to reach its other servers.
func (c *Client) View() *replication.View {
	a := c.Views.Current().Assignment
	if t := c.latest.Load(); t != nil && t.of == a {
		return &t.View
	}
	t := &translation{a, replication.View{
		Leading: map[uint32]*replication.Group{}, Leaving: map[uint32]*replication.Group{}, Salvaging: map[uint32]*replication.Group{}, Replaced: a.Replaced,
	}}
	for id, g := range a.Groups {
		group := &replication.Group{Group: g.Group}
		if g.Successor != nil {
			group.Successor = successor{c.Views, id, g.Successor}
		}
		for _, each := range g.Peers {
			p := c.peer(g, each)
			group.Peers = append(group.Peers, replication.Peer{Replica: p, Server: p.ID, Joining: p.Joining, Promote: p.promote, Reserve: p.reserve})
		}
		switch g.Role {
		case clusterview.Leads:
			t.Leading[id] = group
		case clusterview.Leaves:
			t.Leaving[id] = group
		case clusterview.Salvages:
			t.Salvaging[id] = group
		}
	}
	c.latest.Store(t)
	return &t.View
}
