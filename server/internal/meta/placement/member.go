package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// Report takes a primary's word on another server of its group, or a salvager's on itself.
func (c *Cluster) Report(req *wire.MemberRequest, now time.Time) error {
	g := c.groups[req.Group]
	if g == nil || g.Epoch != req.Epoch {
		return wire.Failf(wire.CodeStaleMap, "group %d is past epoch %d", req.Group, req.Epoch)
	}
	changed := c.edit(g.Id, now, func(e edit) {
		switch joining := g.Joiner(req.Server) != nil; {
		case req.Salvaged || e.Salvager != 0:
			if req.Salvaged && e.Salvager == req.Server {
				e.endSalvage()
			}
		case req.Fence:
			e.Epoch++
		case joining && req.CaughtUp:
			e.admit(req.Server)
			c.noteArrival(g, req.Server)
		case !req.CaughtUp && (joining || slices.Index(e.Members, req.Server) > 0 && e.deposed(req.Server)):
			if joining && c.servers[req.Server].nearlyFull() {
				e.dismissFull(req.Server)
			} else {
				e.setAbsent(req.Server)
			}
			g.backOff(now, c.HeartbeatHold())
		}
	})
	if !changed {
		return wire.Failf(wire.CodeUnavailable, "I/O server %d can't change its place in group %d yet", req.Server, req.Group)
	}
	return nil
}

// FenceGroups raises the epochs of groups, so that their servers refuse the requests
// that are on their way. A salvage has done that already, and would have to start over.
func (c *Cluster) FenceGroups(ids []uint32, now time.Time) {
	for _, id := range ids {
		if g := c.groups[id]; g != nil && g.Salvager == 0 {
			c.edit(id, now, func(e edit) { e.Epoch++ })
		}
	}
}

func (g *group) backOff(now time.Time, first time.Duration) {
	const longest = 6 // doublings
	if now.Sub(g.rejoinAt) > first<<longest {
		g.drops = 0
	}
	g.rejoinAt, g.drops = now.Add(first<<min(g.drops, longest)), g.drops+1
}
