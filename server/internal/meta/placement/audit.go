package placement

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// BeginAudit asks for all files of a group to be examined, though it has had no new loss.
func (c *Cluster) BeginAudit(id uint32) {
	g := proto.CloneOf(c.Group(id))
	g.Audit = &wire.Audit{}
	c.putGroup(g)
}

// Served reports whether a group has a primary that is up. g may be nil.
func (c *Cluster) Served(g *wire.Group, now time.Time) bool {
	return g != nil && g.Salvager == 0 && len(g.Members) > 0 && c.servers[g.Primary()].Up(now)
}
