package placement

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// groupsPerHome lets a server's data be moved in parts, and spreads its copies.
const groupsPerHome = 8

// Place resolves the layout of a file, and picks a group for each of its objects. It may make groups.
func (c *Cluster) Place(wanted layout.Layout, ino uint64, now time.Time) (*wire.Layout, []uint32, error) {
	all := c.arranged().spread
	if len(all) == 0 {
		return nil, nil, wire.Failf(wire.CodeUnavailable, "no I/O server has joined the cluster: start pfsd io")
	}
	// A folder's layout may be older than the cluster's shrinking.
	if slices.ContainsFunc(wanted.Servers, func(id layout.ServerID) bool { return !slices.Contains(all, c.servers[uint32(id)]) }) {
		wanted.Servers, wanted.StripeCount = nil, len(wanted.Servers)
	}
	servers, resolved, err := c.chooseServers(all, wanted, now)
	if err != nil {
		return nil, nil, wire.Errorf(syscall.ERANGE, "%v", err)
	}
	placed := wire.FromLayout(resolved)
	at := home{copies: placed.Copies}
	if placed.MinCopies > 1 {
		at.minCopies = placed.MinCopies
	}
	p, groups, count := picker{c}, make([]uint32, resolved.StripeCount), uint64(len(servers))
	for i := range groups {
		if at.server = servers[(ino+uint64(i))%count].Id; len(placed.Servers) > 0 {
			at.server = placed.Servers[i]
		}
		p.fillHome(at, now)
		groups[i] = p.bestGroup(c.arranged().homes[at], ino/count, now)
	}
	placed.Servers = nil
	return placed, groups, nil
}

// chooseServers leaves out the servers that have little room, and those that are
// down, as far as the layout can do without them.
func (c *Cluster) chooseServers(all []*Server, wanted layout.Layout, now time.Time) (servers []*Server, resolved layout.Layout, err error) {
	down := func(s *Server) bool { return !s.Awake(now) || s.Isolated(now) }
	for _, unfit := range []func(*Server) bool{
		func(s *Server) bool { return down(s) || c.crowdingAt(s, wanted) >= diskLow },
		func(s *Server) bool { return down(s) || c.crowdingAt(s, wanted) >= diskNearlyFull },
		func(s *Server) bool { return down(s) || s.nearlyFull() },
		down,
		func(*Server) bool { return false },
	} {
		if servers = slices.DeleteFunc(slices.Clone(all), unfit); len(servers) == 0 {
			continue
		}
		// Copies that have no server now are made when there is one.
		fitted := wanted
		fitted.Copies = min(wanted.Copies, len(servers))
		if len(wanted.Servers) == 0 {
			fitted.StripeCount = min(wanted.StripeCount, len(servers))
		}
		if resolved, err = fitted.Resolve(len(servers)); err == nil {
			resolved.Copies = max(resolved.Copies, wanted.Copies)
			break
		}
	}
	return servers, resolved, err
}

// A picker chooses servers and groups. The rules for where a copy may go are all here.
type picker struct{ cluster *Cluster }

// fillHome makes the groups that a home lacks.
func (p picker) fillHome(at home, now time.Time) {
	c := p.cluster
	for len(c.arranged().homes[at]) < cmp.Or(c.GroupsPerHome, groupsPerHome) {
		g := &wire.Group{Id: c.state.NextGroup, Epoch: 1, Copies: at.copies, MinCopies: at.minCopies, Home: at.server, Members: []uint32{at.server}}
		c.state.NextGroup++
		for len(g.Members) < int(at.copies) {
			id, ok := p.candidate(g, g.Members, now)
			if !ok {
				break
			}
			g.Members = append(g.Members, id)
		}
		c.putGroup(g)
	}
}

// bestGroup returns the one with the fewest drawbacks, taking equals in rotation.
func (p picker) bestGroup(groups []*wire.Group, rotation uint64, now time.Time) uint32 {
	drawbacks := func(g *wire.Group) (n int) {
		if !p.cluster.servers[g.Primary()].Awake(now) || g.Salvager != 0 || !g.Writable() {
			n += 8
		}
		switch p.cluster.crowdingOf(g) {
		case diskNearlyFull:
			n += 4
		case diskLow:
			n++
		}
		if len(g.Members) < int(g.Copies) {
			n += 2
		}
		return n
	}
	var best *wire.Group
	for i := range uint64(len(groups)) {
		g := groups[(rotation+i)%uint64(len(groups))]
		if best == nil || drawbacks(g) < drawbacks(best) {
			best = g
		}
		if drawbacks(best) == 0 {
			break
		}
	}
	return best.Id
}

// candidate picks a server for one more copy of a group. As far as it can, that is one with room, on another
// host than the copies beside it, in another domain unless that has its share, and with the fewest groups.
func (p picker) candidate(g *wire.Group, beside []uint32, now time.Time) (uint32, bool) {
	x, taken := p.cluster.arranged(), slices.Concat(g.Holders(), g.Leavers)
	free := slices.DeleteFunc(slices.Clone(x.spread), func(s *Server) bool { return slices.Contains(taken, s.Id) || !s.Up(now) || s.Isolated(now) })
	if len(free) == 0 {
		return 0, false
	}
	over := surplusOf(p.cluster, g.Copies)
	return slices.MinFunc(free, func(a, b *Server) int {
		ofA, ofB := exposureOf(p.cluster, a.Id, beside), exposureOf(p.cluster, b.Id, beside)
		return cmp.Or(
			falseFirst(a.nearlyFull(), b.nearlyFull()),
			ofA.host-ofB.host,
			falseFirst(over.filled(a, 0), over.filled(b, 0)),
			ofA.domain-ofB.domain,
			x.load[a.Id]-x.load[b.Id],
		)
	}).Id, true
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
