package placement

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func (c *Cluster) served(s set, now time.Time) (count int) {
	for _, g := range s {
		if c.Served(g, now) {
			count++
		}
	}
	return count
}

// Tolerance returns how many more servers a file in those groups is sure to survive the loss of.
// It is negative if some of the file is out of reach already.
func (c *Cluster) Tolerance(groups []uint32, now time.Time) int {
	if first := c.Group(groups[0]); first.GetSet() != nil {
		return c.toleranceOf(c.arranged().sets[first.Set.First], now)
	}
	least := math.MaxInt
	for _, id := range groups {
		least = min(least, len(c.running(c.Group(id), now))-1)
	}
	return least
}

// toleranceOf takes it that the servers with the most groups go first.
func (c *Cluster) toleranceOf(s set, now time.Time) (servers int) {
	byServer := map[uint32]int{}
	for _, g := range s {
		if c.Served(g, now) {
			byServer[g.Primary()]++
		}
	}
	spare := c.served(s, now) - int(s[0].Set.Data)
	if spare < 0 {
		return -1
	}
	for _, groups := range slices.Backward(slices.Sorted(maps.Values(byServer))) {
		if spare -= groups; spare < 0 {
			break
		}
		servers++
	}
	return servers
}

// Sets counts the sets that are not as they should be. It returns nil if there are none at all.
func (c *Cluster) Sets(now time.Time) *wire.ParityStatus {
	sets := c.arranged().sets
	if len(sets) == 0 {
		return nil
	}
	status := &wire.ParityStatus{Sets: uint32(len(sets))}
	for _, s := range sets {
		tolerance := c.toleranceOf(s, now)
		// Until the audit, it is not known which files have to be rebuilt.
		unknown := slices.ContainsFunc(s, func(g *wire.Group) bool { return g.Audit != nil && !g.Audit.Precaution && g.Audit.Since == 0 })
		if unknown || tolerance < int(s[0].Set.Parity) {
			status.Degraded++
		}
		if tolerance < 0 {
			status.Unavailable++
		}
	}
	return status
}

// anyUnserved reports whether some set does without a group.
func (c *Cluster) anyUnserved(now time.Time) bool {
	return slices.ContainsFunc(c.Groups(), func(g *wire.Group) bool { return g.Set != nil && !c.Served(g, now) })
}

// madeUpFor reports whether a group's siblings can stand in for it. That is not said of one that is being salvaged.
func (c *Cluster) madeUpFor(g *wire.Group, now time.Time) bool {
	return g.Set != nil && g.Salvager == 0 && c.served(c.arranged().siblings(g), now) >= int(g.Set.Data)
}

// sharesHostInSet reports whether a group is on the host of a sibling.
func (c *Cluster) sharesHostInSet(g *wire.Group) bool {
	return g.Set != nil && len(g.Members) > 0 && slices.ContainsFunc(c.arranged().siblings(g), func(other *wire.Group) bool {
		return len(other.Members) > 0 && c.arranged().pools.of(g).domains.nearnessOf(g.Primary(), other.Members[:1]).host > 0
	})
}
