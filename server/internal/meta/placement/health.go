package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// Health counts the groups that are not as they should be.
func (c *Cluster) Health(now time.Time) *wire.Health {
	h := &wire.Health{Groups: uint32(len(c.groups))}
	count := func(n *uint32, holds bool) {
		if holds {
			*n++
		}
	}
	ps, salvages := c.arranged().pools, map[uint32]uint32{}
	for _, g := range c.groups {
		d := ps.of(g.Group).domains
		running := c.running(g.Group, now)
		count(&h.Degraded, len(running) < int(g.Copies))
		count(&h.Unavailable, len(running) == 0 && !c.madeUpFor(g.Group, now))
		count(&h.Auditing, g.Audit != nil)
		count(&h.AuditsBlocked, g.Audit != nil && !c.Served(g.Group, now))
		count(&h.Unwritable, len(running) > 0 && !g.Writable())
		if g.Salvager != 0 {
			salvages[g.Salvager]++
		}
		count(&h.Healing, len(g.Joiners) > 0)
		count(&h.Moving, g.Moving != 0)
		count(&h.Crowded, len(g.Members) <= int(g.Copies) && (d.sharesHost(g.Members) || c.sharesHostInSet(g.Group)))
		count(&h.InOneDomain, d.count > 1 && d.inOneDomain(g.Members) && !d.sharesHost(g.Members))
	}
	for _, server := range slices.Sorted(maps.Keys(salvages)) {
		h.Salvages = append(h.Salvages, &wire.Salvage{Server: server, Groups: salvages[server]})
	}
	return h
}

// running returns the members of a group that are up, and have every write. g may be nil.
func (c *Cluster) running(g *wire.Group, now time.Time) []uint32 {
	if g == nil {
		return nil
	}
	return slices.DeleteFunc(g.Sound(), func(id uint32) bool { return g.Salvager != 0 || !c.servers[id].Up(now) })
}
