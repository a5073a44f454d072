package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A picker chooses servers and groups. The rules for where a copy may go are all here. It changes
// nothing, and is out of date once a server or a group has changed.
type picker struct {
	servers roster
	index   *index
	network *Network
}

// chooseServers leaves out the servers that have little room, and those that are
// down, as far as the layout can do without them.
func (p picker) chooseServers(wanted layout.Layout, now time.Time) (servers []*Server, resolved layout.Layout, err error) {
	down := func(s *Server) bool { return !s.Awake(now) || p.network.Isolated(s.Id, now) }
	for _, unfit := range []func(*Server) bool{
		func(s *Server) bool { return down(s) || p.crowdingAt(s, wanted) >= diskLow },
		func(s *Server) bool { return down(s) || p.crowdingAt(s, wanted) >= diskNearlyFull },
		func(s *Server) bool { return down(s) || s.nearlyFull() },
		down,
		func(*Server) bool { return false },
	} {
		if servers = p.index.spread; slices.ContainsFunc(servers, unfit) {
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

// candidate picks a server for one more copy of a group. As far as it can, that is one with room, on another
// host than the copies beside it, in another domain unless that has its share, and with the fewest groups.
func (p picker) candidate(g *wire.Group, beside []uint32, now time.Time) (uint32, bool) {
	x, taken := p.index, slices.Concat(g.Holders(), g.Leavers)
	free := slices.DeleteFunc(slices.Clone(x.spread), func(s *Server) bool {
		return slices.Contains(taken, s.Id) || !s.Up(now) || p.network.Isolated(s.Id, now)
	})
	if len(free) == 0 {
		return 0, false
	}
	over := x.domains.surplusOf(g.Copies)
	return slices.MinFunc(free, func(a, b *Server) int {
		ofA, ofB := x.domains.exposureOf(a.Id, beside), x.domains.exposureOf(b.Id, beside)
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
