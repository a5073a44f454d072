package objects

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A link is the way to a server at one address.
type link struct {
	server *server
	addr   string
	path   *reach.Path
	// retired is closed with the path.
	retired chan struct{}
}

// A route leads to a group's primary.
type route struct {
	link
	epoch, losses uint64
	// salvaging is set while the server is getting ready to take the group over.
	salvaging bool
	// members has the servers with a current copy.
	members []uint32
}

// stalled reports whether a request is likely to wait for long.
func (r route) stalled() bool { return r.salvaging || r.path.Stalled() }

// leader returns the server that serves a group, or is about to. It is 0 if there is none.
func leader(g *wire.Group) uint32 {
	if g.Salvager != 0 || len(g.Members) == 0 {
		return g.Salvager
	}
	return g.Members[0]
}

// routes is one version of the cluster map, ready for use. It never changes.
type routes struct {
	version uint64
	links   map[uint32]link  // by server
	groups  map[uint32]route // by group
}

// reaches reports whether r comes from a map of that version or a newer one.
func (r *routes) reaches(version uint64) bool { return r.links != nil && r.version >= version }

func (r *routes) to(group uint32) (route, error) {
	found, ok := r.groups[group]
	if !ok {
		return route{}, wire.Errorf(syscall.EIO, "the cluster has no server for group %d", group)
	}
	return found, nil
}

// next returns the routes of a newer map. They share r's paths for the servers
// that have neither moved nor lost a group.
func (r *routes) next(m *wire.ClusterMap, connect func(*wire.Server) *reach.Path) *routes {
	next := &routes{version: m.Version, links: map[uint32]link{}, groups: map[uint32]route{}}
	// A server that has lost a group may be dead, with requests waiting on it.
	deposed := map[uint32]bool{}
	for _, g := range m.Groups {
		if was, ok := r.groups[g.Id]; ok && was.server.id != leader(g) {
			deposed[was.server.id] = true
		}
	}
	for _, s := range m.Servers {
		if s.Role == wire.ServerRole_SERVER_ROLE_REMOVED {
			continue
		}
		l, known := r.links[s.Id]
		if !known {
			l.server = &server{id: s.Id, slots: make(chan struct{}, serverSlots)}
		}
		if !known || l.addr != s.Addr || deposed[s.Id] {
			l.addr, l.path, l.retired = s.Addr, connect(s), make(chan struct{})
		}
		next.links[s.Id] = l
	}
	for _, g := range m.Groups {
		if l, ok := next.links[leader(g)]; ok {
			next.groups[g.Id] = route{link: l, epoch: g.Epoch, losses: g.Losses, salvaging: g.Salvager != 0, members: g.Members}
		}
	}
	return next
}

// retire closes the paths that next does not share, which sends their requests
// to look for a new route.
func (r *routes) retire(next *routes) {
	for id, l := range r.links {
		if next.links[id].path != l.path {
			l.path.Close()
			close(l.retired)
		}
	}
}

// partners returns the other members of the groups that a server leads.
func (r *routes) partners(server uint32) (ids []uint32) {
	for _, g := range r.groups {
		if g.server.id == server && len(g.members) > 0 {
			ids = append(ids, g.members[1:]...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// connect returns a new path to a server.
func (c *cluster) connect(s *wire.Server) *reach.Path {
	endpoint := func(id uint32, addr string) rpc.Endpoint {
		return rpc.Endpoint{
			Addr: addr, Dial: c.config.Dial, Key: c.config.Key, Want: rpc.Identity{Cluster: c.config.Cluster, Server: id},
			Conns: serverSlots, Timeout: c.config.Timeout, Meter: c.config.Meter,
		}
	}
	return reach.New(reach.Config{Server: endpoint(s.Id, s.Addr), Log: c.config.Log, Relays: func() [][]rpc.Endpoint {
		// Each search asks for a new map too, since a server that is not at its address may have moved.
		c.suspectMap()
		var relays []rpc.Endpoint
		r := c.current.Load()
		for _, id := range r.partners(s.Id) {
			relays = append(relays, endpoint(id, r.links[id].addr))
		}
		return [][]rpc.Endpoint{relays}
	}})
}
