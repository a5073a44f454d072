// Package clusterview is what an I/O server knows of the cluster map: its role in each group,
// the servers that it must reach, and which requests it has to refuse as outdated. It makes no request.
package clusterview

import (
	"slices"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/wire"
)

// A Role is what a server does in a group.
type Role int

// The roles.
const (
	Leads    Role = iota + 1 // it is the primary
	Follows                  // it takes the primary's writes
	Leaves                   // it is to give up its copy
	Salvages                 // its old copy is to become the only member
)

// A View is one version of the cluster map, as it concerns this server. It never changes.
type View struct {
	Version uint64
	*Assignment
	// superseded is closed when the next view comes.
	superseded chan struct{}
}

// An Assignment is the server's groups. It outlives the views that change only the sessions.
type Assignment struct {
	Groups map[uint32]*Group
	// Replaced is closed when the next assignment comes.
	Replaced chan struct{}
	paths    map[endpoint]*reach.Path
}

type endpoint struct {
	server uint32
	addr   string
}

func newView(version uint64) *View {
	a := &Assignment{Groups: map[uint32]*Group{}, Replaced: make(chan struct{}), paths: map[endpoint]*reach.Path{}}
	return &View{version, a, make(chan struct{})}
}

// next returns the view of a map for server self. It goes on with the terms and the
// connections of v where it can.
func (v *View) next(self uint32, m *wire.ClusterMap, connect Connector) *View {
	next := newView(m.GetVersion())
	addrs := map[uint32]string{}
	for _, server := range m.GetServers() {
		addrs[server.Id] = server.Addr
	}
	pathTo := func(server uint32) *reach.Path {
		e := endpoint{server, addrs[server]}
		if next.paths[e] == nil {
			if next.paths[e] = v.paths[e]; next.paths[e] == nil {
				next.paths[e] = connect(e.server, e.addr)
			}
		}
		return next.paths[e]
	}
	// A path connects only when it is used, and any server may be asked for as a relay's target.
	for _, server := range m.GetServers() {
		if server.Id != self && server.Role != wire.ServerRole_SERVER_ROLE_REMOVED {
			pathTo(server.Id)
		}
	}
	for _, record := range m.GetGroups() {
		g := &Group{Group: record, Role: roleIn(record, self)}
		switch {
		case g.Role == 0:
			continue
		case g.Role == Leads:
			g.lead(v.Groups[g.Id], pathTo)
		case g.Role == Leaves && g.Primary() != 0:
			g.Successor = pathTo(g.Primary())
		}
		next.Groups[g.Id] = g
	}
	return next
}

func roleIn(g *wire.Group, id uint32) Role {
	switch {
	case g.Salvager == id:
		return Salvages
	case g.Salvager != 0:
		return 0
	case g.Primary() == id:
		return Leads
	case slices.Contains(g.Members, id), g.Joiner(id) != nil:
		return Follows
	case slices.Contains(g.Leavers, id):
		return Leaves
	}
	return 0
}

// retire ends what the next view does not go on with.
func (v *View) retire(next *View) {
	defer close(v.superseded)
	if v.Assignment == next.Assignment {
		return
	}
	for id, g := range v.Groups {
		for _, p := range g.Peers {
			if now, ok := next.Groups[id].Peer(p.ID); !ok || now.Term != p.Term {
				p.Term.end()
			}
		}
	}
	for e, path := range v.paths {
		if next.paths[e] == nil {
			path.Close()
		}
	}
	close(v.Replaced)
}
