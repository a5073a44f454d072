package meta

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// member takes a primary's word that another server has caught up, or has not
// taken a write.
func (s *Server) member(ctx context.Context, req *wire.MemberRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		g := s.cluster.groups[req.Group]
		if g == nil || g.Epoch != req.Epoch {
			return wire.Failf(wire.CodeStaleMap, "group %d is past epoch %d", req.Group, req.Epoch)
		}
		changed := tx.redraft(g, func(d draft) {
			switch joining := g.Joiner(req.Server) != nil; {
			case joining && req.CaughtUp:
				d.remove(req.Server)
				d.Members = append(d.Members, req.Server)
			case !req.CaughtUp && (joining || slices.Contains(d.Members[1:], req.Server) && d.deposed(req.Server)):
				if joining && s.cluster.servers[req.Server].nearlyFull() {
					d.dismiss(req.Server) // it can't catch up, and another server may have room
				} else {
					d.setAbsent(req.Server)
				}
				g.backOff(tx.now, s.cluster.beatHold())
			}
		})
		if !changed {
			return wire.Failf(wire.CodeUnavailable, "I/O server %d can't change its place in group %d yet", req.Server, req.Group)
		}
		tx.publishMap()
		return nil
	})
}

func (g *group) backOff(now time.Time, first time.Duration) {
	const longest = 6 // doublings
	if now.Sub(g.rejoinAt) > first<<longest {
		g.drops = 0
	}
	g.rejoinAt, g.drops = now.Add(first<<min(g.drops, longest)), g.drops+1
}
