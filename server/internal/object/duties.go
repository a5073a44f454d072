package object

import (
	"github.com/pfs/pfs/server/internal/object/replication"
)

// duties is a view as replication sees it. It outlives the views that change only the sessions.
type duties struct {
	replication.View
	replaced chan struct{}
}

func dutiesOf(groups map[uint32]*group) *duties {
	d := &duties{replaced: make(chan struct{})}
	d.Replaced = d.replaced
	d.Leading, d.Leaving, d.Salvaging = map[uint32]*replication.Group{}, map[uint32]*replication.Group{}, map[uint32]*replication.Group{}
	for id, g := range groups {
		duty := &replication.Group{Group: g.Group, Successor: g.successor}
		for _, p := range g.peers {
			duty.Peers = append(duty.Peers, replication.Peer{Replica: p, Server: p.id, Joining: p.joining, Promote: p.promote})
		}
		switch g.role {
		case leads:
			d.Leading[id] = duty
		case leaves:
			d.Leaving[id] = duty
		case salvages:
			d.Salvaging[id] = duty
		}
	}
	return d
}
