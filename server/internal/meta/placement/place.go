package placement

import (
	"cmp"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// groupsPerHome lets a server's data be moved in parts, and spreads its copies.
const groupsPerHome = 8

// Place resolves the layout of a file, and picks a group for each of its objects. It may make groups.
func (c *Cluster) Place(wanted layout.Layout, ino uint64, now time.Time) (*wire.Layout, []uint32, error) {
	if c.Active() == 0 {
		return nil, nil, wire.Failf(wire.CodeUnavailable, "no I/O server has joined the cluster: start pfsd io")
	}
	chosen, err := c.arranged().choose(c.picker(), wanted, now)
	if err != nil {
		return nil, nil, err
	}
	servers, placed := chosen.servers, wire.FromLayout(chosen.resolved)
	at := home{copies: placed.Copies, pool: wire.PoolNamed(placed.Pool)}
	if placed.MinCopies > 1 {
		at.minCopies = placed.MinCopies
	}
	groups, count := make([]uint32, chosen.resolved.StripeCount), uint64(len(servers))
	for i := range groups {
		if at.server = servers[(ino+uint64(i))%count].Id; len(placed.Servers) > 0 {
			at.server = placed.Servers[i]
		}
		c.fillHome(at, now)
		groups[i] = c.picker().bestGroup(at, ino/count, now)
	}
	placed.Servers = nil
	return placed, groups, nil
}

// fillHome makes the groups that a home lacks.
func (c *Cluster) fillHome(at home, now time.Time) {
	for len(c.arranged().homes[at]) < cmp.Or(c.GroupsPerHome, groupsPerHome) {
		g := &wire.Group{Id: c.state.NextGroup, Epoch: 1, Copies: at.copies, MinCopies: at.minCopies, Home: at.server, Members: []uint32{at.server}, Pool: wire.StoredPool(at.pool)}
		c.state.NextGroup++
		for len(g.Members) < int(at.copies) {
			id, ok := c.picker().candidate(g, g.Members, now)
			if !ok {
				break
			}
			g.Members = append(g.Members, id)
		}
		c.putGroup(g)
	}
}

func (c *Cluster) picker() picker { return picker{c.servers, c.groups, c.arranged(), &c.Network} }
