package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// wayBack returns a stray member of a group, and a server of the group's pool that can take its
// place. That one has room, and brings the copy no closer to the others than it is.
func (p picker) wayBack(g *wire.Group, now time.Time) (from, to uint32, ok bool) {
	d := p.index.pools.of(g).domains
	for _, from := range p.index.pools.strays(g) {
		others := without(slices.Clone(g.Members), from)
		to, ok := p.roomyCandidate(g, others, now)
		if ok && p.index.keepsApart(g, from, to) && d.exposureOf(to, others).compare(d.exposureOf(from, others)) <= 0 {
			return from, to, true
		}
	}
	return 0, 0, false
}

// bringBack moves a copy off a server that has left the group's pool, if it now can.
func (e edit) bringBack() {
	if !e.atRest() {
		return
	}
	if from, to, ok := e.cluster.picker().wayBack(e.Group, e.now); ok {
		e.tryMove(from, to)
	}
}

// Pools describes each pool that has servers or groups.
func (c *Cluster) Pools(now time.Time) []*wire.PoolStatus {
	ps, found := c.arranged().pools, map[layout.Pool]*wire.PoolStatus{}
	rest := ps.forUnassigned()
	statusOf := func(name layout.Pool) *wire.PoolStatus {
		if found[name] == nil {
			found[name] = &wire.PoolStatus{Name: string(name), TakesUnassigned: name == rest}
		}
		return found[name]
	}
	for name := range ps.named {
		statusOf(name)
	}
	for _, g := range c.Groups() {
		status := statusOf(g.InPool())
		status.Groups++
		if slices.ContainsFunc(g.Holders(), func(id uint32) bool { return c.servers[id].Pool != g.Pool }) {
			if status.Outside++; c.picker().stranded(g, now) {
				status.Stranded++
			}
		}
	}
	var list []*wire.PoolStatus
	for _, name := range slices.Sorted(maps.Keys(found)) {
		list = append(list, found[name])
	}
	return list
}

// stranded reports whether a group with a copy outside its pool will keep that until something changes.
func (p picker) stranded(g *wire.Group, now time.Time) bool {
	if p.index.pools.ifOpen(g.InPool()) == nil {
		return true
	}
	// A server that is giving up its copy can be chosen again once it has.
	if g.Moving != 0 || len(g.Joiners) > 0 || slices.ContainsFunc(g.Leavers, func(id uint32) bool { return p.servers[id].Up(now) }) {
		return false
	}
	_, _, ok := p.wayBack(g, now)
	return !ok
}
