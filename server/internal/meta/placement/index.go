package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// An index is the cluster's records, arranged for placing files.
type index struct {
	pools  pools
	groups []*wire.Group // by id
	homes  map[home][]*wire.Group
	sets   map[uint32]set // by the first group
	// These are by server.
	load, leaving map[uint32]int
	leavingAlone  map[uint32]int // counts the groups with one copy among those in leaving
	led           map[uint32][]uint32

	chosen *choice // may be nil
}

// A home is what the groups that can stand in for each other have in common.
type home struct {
	server, copies, minCopies uint32
	pool                      layout.Pool
}

func (c *Cluster) arranged() *index {
	if c.index != nil {
		return c.index
	}
	x := &index{homes: map[home][]*wire.Group{}, load: map[uint32]int{}, leaving: map[uint32]int{}, leavingAlone: map[uint32]int{}, led: map[uint32][]uint32{}}
	x.pools, x.sets = arrangePools(c.servers), map[uint32]set{}
	for _, id := range slices.Sorted(maps.Keys(c.groups)) {
		g := c.groups[id].Group
		at := home{g.Home, g.Copies, g.MinCopies, g.InPool()}
		if x.groups = append(x.groups, g); g.Set != nil {
			x.sets[g.Set.First] = append(x.sets[g.Set.First], g)
		} else {
			x.homes[at] = append(x.homes[at], g)
		}
		x.pools.of(g).domains.add(g)
		if g.Salvager == 0 {
			x.led[g.Primary()] = append(x.led[g.Primary()], id)
		}
		for _, id := range g.Holders() {
			x.load[id]++
		}
		for _, id := range g.Leavers {
			if x.leaving[id]++; g.Copies == 1 {
				x.leavingAlone[id]++
			}
		}
	}
	c.index = x
	return x
}

// Active returns how many servers take new data.
func (c *Cluster) Active() int { return len(c.arranged().pools.everywhere.spread) }

// Load returns of how many groups a server holds a copy that is still needed. One that
// is leaving counts while its server runs, since that checks each object at its new place.
// It also counts while its server is down if the new copy was made from it alone.
func (c *Cluster) Load(s *Server, now time.Time) int {
	x := c.arranged()
	if s.Awake(now) {
		return x.load[s.Id] + x.leaving[s.Id]
	}
	return x.load[s.Id] + x.leavingAlone[s.Id]
}

// LedBy returns the groups that a server is the primary of. The caller must not change the list.
func (c *Cluster) LedBy(server uint32) []uint32 { return c.arranged().led[server] }
