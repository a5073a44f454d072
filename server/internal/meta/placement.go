package meta

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// groupsPerHome lets a server's data be moved in parts, and spreads its copies.
const groupsPerHome = 8

// A placementIndex is the cluster's records, arranged for placing files.
type placementIndex struct {
	// spread has the active servers, with neighbours in different failure domains:
	// the first of each domain, then the second of each, and so on.
	spread []*ioServer
	homes  map[home][]*group
	load   map[uint32]int // groups by server
	// domains counts the failure domains of the active servers.
	domains int
}

type home struct{ server, copies uint32 }

func (c *cluster) placement() *placementIndex {
	if c.index != nil {
		return c.index
	}
	c.index = &placementIndex{homes: map[home][]*group{}, load: map[uint32]int{}}
	c.index.spread = slices.DeleteFunc(c.sorted(), func(s *ioServer) bool { return !s.active() })
	seen, rank := map[string]int{}, map[*ioServer]int{}
	for _, s := range c.index.spread {
		rank[s] = seen[s.record.Domain]
		seen[s.record.Domain]++
	}
	c.index.domains = len(seen)
	slices.SortStableFunc(c.index.spread, func(a, b *ioServer) int {
		return cmp.Or(cmp.Compare(rank[a], rank[b]), cmp.Compare(a.record.Domain, b.record.Domain))
	})
	for _, g := range c.sortedGroups() {
		at := home{g.Home, g.Copies}
		c.index.homes[at] = append(c.index.homes[at], g)
		for _, id := range g.Holders() {
			c.index.load[id]++
		}
	}
	return c.index
}

// place resolves a layout and picks a group for each object. It may make groups,
// so nothing of the txn may have been changed yet.
func (tx *txn) place(wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error) {
	all := tx.cluster.placement().spread
	if len(all) == 0 {
		return nil, nil, wire.Failf(wire.CodeUnavailable, "no I/O server has joined the cluster: start pfsd io")
	}
	// A folder's layout may be older than the cluster's shrinking.
	if slices.ContainsFunc(wanted.Servers, func(id layout.ServerID) bool { return !slices.Contains(all, tx.cluster.servers[uint32(id)]) }) {
		wanted.Servers, wanted.StripeCount = nil, len(wanted.Servers)
	}
	servers, resolved, err := tx.chooseServers(all, wanted)
	if err != nil {
		return nil, nil, wire.Errorf(syscall.ERANGE, "%v", err)
	}
	groups, count := make([]uint32, resolved.StripeCount), uint64(len(servers))
	for i := range groups {
		server := servers[(ino+uint64(i))%count].record.Id
		if len(resolved.Servers) > 0 {
			server = uint32(resolved.Servers[i])
		}
		groups[i] = tx.groupAt(home{server, uint32(resolved.Copies)}, ino/count)
	}
	if tx.dirty() {
		tx.publishMap()
	}
	resolved.Servers = nil
	return wire.FromLayout(resolved), groups, nil
}

// chooseServers leaves out the servers that are nearly full, and those that are
// down, as far as the layout can do without them.
func (tx *txn) chooseServers(all []*ioServer, wanted layout.Layout) (servers []*ioServer, resolved layout.Layout, err error) {
	down := func(s *ioServer) bool { return !tx.cluster.awake(s.record.Id, tx.now) }
	for _, unfit := range []func(*ioServer) bool{
		func(s *ioServer) bool { return down(s) || s.nearlyFull() },
		down,
		func(*ioServer) bool { return false },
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

// groupAt returns the best of a home's groups, taking equals in turn.
func (tx *txn) groupAt(at home, turn uint64) uint32 {
	for len(tx.cluster.placement().homes[at]) < groupsPerHome {
		g := &wire.Group{Id: tx.super.NextGroup, Epoch: 1, Copies: at.copies, Home: at.server, Members: []uint32{at.server}}
		tx.super.NextGroup++
		for len(g.Members) < int(at.copies) {
			id, ok := tx.candidate(g, g.Members)
			if !ok {
				break
			}
			g.Members = append(g.Members, id)
		}
		tx.putGroup(g)
	}
	drawbacks := func(g *group) (n int) {
		if !tx.cluster.awake(g.Primary(), tx.now) {
			n += 4
		}
		if slices.ContainsFunc(g.Members, func(id uint32) bool { return tx.cluster.servers[id].nearlyFull() }) {
			n += 2
		}
		if len(g.Members) < int(g.Copies) {
			n++
		}
		return n
	}
	groups := tx.cluster.placement().homes[at]
	var best *group
	for i := range uint64(len(groups)) {
		g := groups[(turn+i)%uint64(len(groups))]
		if best == nil || drawbacks(g) < drawbacks(best) {
			best = g
		}
		if drawbacks(best) == 0 {
			break
		}
	}
	return best.Id
}

// candidate picks a server for one more copy of a group: in another failure
// domain than those beside it if there is one, and then the one with fewest groups.
func (tx *txn) candidate(g *wire.Group, beside []uint32) (uint32, bool) {
	c, index := &tx.cluster, tx.cluster.placement()
	taken := slices.Concat(g.Holders(), g.Leavers)
	free := slices.DeleteFunc(slices.Clone(index.spread), func(s *ioServer) bool {
		return slices.Contains(taken, s.record.Id) || !c.up(s.record.Id, tx.now)
	})
	if len(free) == 0 {
		return 0, false
	}
	drawbacks := func(s *ioServer) (n int) {
		if s.nearlyFull() {
			n += len(beside) + 1
		}
		return n + c.neighbours(s.record.Id, beside)
	}
	return slices.MinFunc(free, func(a, b *ioServer) int {
		return cmp.Or(drawbacks(a)-drawbacks(b), index.load[a.record.Id]-index.load[b.record.Id])
	}).record.Id, true
}

// neighbours counts the others that are in a server's failure domain.
func (c *cluster) neighbours(id uint32, others []uint32) (n int) {
	for _, other := range others {
		if other != id && c.servers[other].record.Domain == c.servers[id].record.Domain {
			n++
		}
	}
	return n
}
