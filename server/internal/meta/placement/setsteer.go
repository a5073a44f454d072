package placement

import (
	"cmp"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// A nearness is an exposure that also counts the others on the very same server.
type nearness struct {
	server int
	exposure
}

func (d *domains) nearnessOf(id uint32, others []uint32) nearness {
	same := len(others) - len(without(slices.Clone(others), id))
	x := d.exposureOf(id, others)
	return nearness{same, exposure{x.host + same, x.domain + same}}
}

// compare puts the safer of two first.
func (x nearness) compare(y nearness) int {
	return cmp.Or(x.server-y.server, x.exposure.compare(y.exposure))
}

// nearnessInSet returns how close to its siblings a group is on a server. It is zero for a group that is in no set.
func (x *index) nearnessInSet(g *wire.Group, server uint32) nearness {
	return x.pools.of(g).domains.nearnessOf(server, x.siblings(g).holders())
}

// keepsApart reports whether a move brings a group no closer to the others of its set.
func (x *index) keepsApart(g *wire.Group, from, to uint32) bool {
	after := x.nearnessInSet(g, to)
	return after.server == 0 && after.compare(x.nearnessInSet(g, from)) <= 0
}

// crowdedInSet reports whether the pool may have a place for a group that is further from its siblings.
func (x *index) crowdedInSet(g *wire.Group) bool {
	if g.Set == nil {
		return false
	}
	now, d := x.nearnessInSet(g, g.Primary()), x.pools.of(g).domains
	return now.server > 0 || now.host > 0 && d.hosts > 1 || now.domain > 0 && d.count > 1
}

// candidateInSet is candidate for a group of a set, given the servers that could take it. It rather waits for a
// server that is down than shares one with a sibling, unless the group has none at all.
func (p picker) candidateInSet(g *wire.Group, free []*Server) (uint32, bool) {
	x := p.index
	d, siblings := x.pools.of(g).domains, x.siblings(g).holders()
	best := slices.MinFunc(free, func(a, b *Server) int {
		ofA, ofB := d.nearnessOf(a.Id, siblings), d.nearnessOf(b.Id, siblings)
		return cmp.Or(ofA.server-ofB.server, falseFirst(a.nearlyFull(), b.nearlyFull()), ofA.compare(ofB), x.load[a.Id]-x.load[b.Id])
	}).Id
	return best, !slices.Contains(siblings, best) || len(g.Members) == 0 || len(x.pools.of(g).spread) < g.Set.Scheme().Objects()
}

// spreadInSet moves a group away from its siblings, if it now can. They go one at a time, so that each sees where the others will be.
func (e edit) spreadInSet() {
	x := e.cluster.arranged()
	if !x.crowdedInSet(e.Group) || x.siblings(e.Group).inMotion() {
		return
	}
	from := e.Primary()
	if to, ok := e.cluster.picker().roomyCandidate(e.Group, nil, e.now); ok && x.nearnessInSet(e.Group, to).compare(x.nearnessInSet(e.Group, from)) < 0 {
		e.tryMove(from, to)
	}
}

// replaceOverdue lets a group of a set go on with another server when its own has stayed away, if the siblings
// that are served can rebuild it. The old copy stays on record, as [edit.owesCopy] explains.
func (e edit) replaceOverdue() (replaced bool) {
	c := e.cluster
	if e.Set == nil || !e.overdue(e.Primary()) || slices.ContainsFunc(e.Members, func(id uint32) bool { return !c.servers[id].Gone(e.now) }) {
		return false
	}
	if c.served(c.arranged().siblings(e.Group), e.now) < int(e.Set.Data) {
		return false
	}
	// The objects never change, and no file gets them while [Cluster.HasPartialCopies]. So whatever an old or partial copy can read is right.
	next, ok := e.candidate(nil)
	if at := slices.IndexFunc(e.Holders(), e.reachable); at >= 0 {
		next, ok = e.Holders()[at], true
	}
	if !ok || c.arranged().nearnessInSet(e.Group, next).server > 0 {
		return false
	}
	for _, id := range slices.Clone(e.Members) {
		e.setAbsent(id)
	}
	e.admit(next)
	e.Home, e.Moving = next, 0
	e.noteLoss(0)
	return true
}

// owesCopy reports whether a server of a set's group has an old copy, which may have what could not be rebuilt.
// It is told to leave only after it has joined again, and so has given the members whatever they lack.
func (e edit) owesCopy(id uint32) bool {
	return e.Set != nil && e.FormerOf(id) != nil && !slices.Contains(e.Members, id)
}

// Epochs returns the epoch of each of those groups.
func (c *Cluster) Epochs(groups []uint32) (epochs []uint64) {
	for _, id := range groups {
		epochs = append(epochs, c.Group(id).GetEpoch())
	}
	return epochs
}

// HasPartialCopies reports whether a server may have taken only some of the writes to a set's groups since they had those epochs.
// One that joins or drops out raises the epoch, and has gaps that look like holes until it is a member.
func (c *Cluster) HasPartialCopies(groups []uint32, since []uint64) bool {
	for i, id := range groups {
		if g := c.Group(id); g.Set != nil && g.Epoch != since[i] && len(g.Holders()) > len(g.Members) {
			return true
		}
	}
	return false
}
