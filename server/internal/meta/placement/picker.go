package placement

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A picker chooses servers and groups. The rules for where a copy may go are all here. It changes
// nothing, and is out of date once a server or a group has changed.
type picker struct {
	servers roster
	groups  map[uint32]*group
	index   *index
	network *Network
}

func (p picker) down(s *Server, now time.Time) bool {
	return !s.Awake(now) || p.network.Isolated(s.Id, now)
}

// chooseServers chooses among those of the layout's pool. It takes the pool to spill to instead if that is better.
func (p picker) chooseServers(wanted layout.Layout, now time.Time) ([]*Server, layout.Layout, error) {
	ps := p.index.pools
	own, err := ps.find(ps.meantBy(wanted))
	// A folder's list may be older than the pool's shrinking.
	if len(wanted.Servers) > 0 && (err != nil || !own.takesAll(wanted.Servers)) {
		wanted.Servers, wanted.StripeCount = nil, len(wanted.Servers)
	}
	if spill := ps.named[wanted.Spill]; spill != nil && len(wanted.Servers) == 0 && p.spills(own, spill, wanted, now) {
		if servers, resolved, err := p.chooseIn(spill, wanted, now); err == nil {
			return servers, resolved, nil
		}
	}
	if err != nil {
		return nil, layout.Layout{}, err
	}
	servers, resolved, err := p.chooseIn(own, wanted, now)
	if err != nil {
		err = wire.Errorf(syscall.ERANGE, "%v", err)
	}
	return servers, resolved, err
}

// chooseIn leaves out the servers that have little room, and those that are
// down, as far as the layout can do without them.
func (p picker) chooseIn(in *pool, wanted layout.Layout, now time.Time) (servers []*Server, resolved layout.Layout, err error) {
	wanted.Pool = in.name
	down := func(s *Server) bool { return p.down(s, now) }
	for _, unfit := range []func(*Server) bool{
		func(s *Server) bool { return down(s) || p.crowdingAt(s, wanted) >= diskLow },
		func(s *Server) bool { return down(s) || p.crowdingAt(s, wanted) >= diskNearlyFull },
		func(s *Server) bool { return down(s) || s.nearlyFull() },
		down,
		func(*Server) bool { return false },
	} {
		if servers = in.spread; slices.ContainsFunc(servers, unfit) {
			servers = slices.DeleteFunc(slices.Clone(servers), unfit)
		}
		if len(servers) == 0 {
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

// bestGroup returns the group of a home with the fewest drawbacks, taking equals in rotation.
func (p picker) bestGroup(at home, rotation uint64, now time.Time) uint32 {
	drawbacks := func(g *wire.Group) (n int) {
		if !p.servers[g.Primary()].Awake(now) || g.Salvager != 0 || !g.Writable() {
			n += 8
		}
		switch p.crowdingOf(g) {
		case diskNearlyFull:
			n += 4
		case diskLow:
			n++
		}
		if len(g.Members) < int(g.Copies) {
			n += 2
		}
		if slices.ContainsFunc(g.Members, func(id uint32) bool { return p.servers[id].Pool != g.Pool }) {
			n++
		}
		return n
	}
	groups := p.index.homes[at]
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

// candidate picks a server of a group's pool for one more copy.
func (p picker) candidate(g *wire.Group, beside []uint32, now time.Time) (uint32, bool) {
	return p.bestOf(p.free(g, now), g, beside)
}

// free returns the servers that could take a copy of a group now.
func (p picker) free(g *wire.Group, now time.Time) []*Server {
	taken := slices.Concat(g.Holders(), g.Leavers)
	return slices.DeleteFunc(slices.Clone(p.index.pools.of(g).spread), func(s *Server) bool {
		return slices.Contains(taken, s.Id) || !s.Up(now) || p.network.Isolated(s.Id, now)
	})
}

// bestOf picks one of the free servers. As far as it can, that is one with room, on another host
// than the copies beside it, in another domain unless that has its share, and with the fewest groups.
func (p picker) bestOf(free []*Server, g *wire.Group, beside []uint32) (uint32, bool) {
	x, in := p.index, p.index.pools.of(g)
	if len(free) == 0 {
		return 0, false
	} else if g.Set != nil {
		return p.candidateInSet(g, free)
	}
	// A group whose pool is gone keeps to the one that it has come to be in.
	over, near := in.domains.surplusOf(g.Copies), g.Pool
	if len(g.Members) > 0 {
		near = p.servers[g.Primary()].Pool
	}
	return slices.MinFunc(free, func(a, b *Server) int {
		ofA, ofB := in.domains.exposureOf(a.Id, beside), in.domains.exposureOf(b.Id, beside)
		return cmp.Or(
			falseFirst(a.nearlyFull(), b.nearlyFull()),
			ofA.host-ofB.host,
			falseFirst(a.Pool != near, b.Pool != near),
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
