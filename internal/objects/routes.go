package objects

import (
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A link is the way to a server at one address.
type link struct {
	server *server
	addr   string
	pool   *rpc.Pool
	// retired is closed with the pool.
	retired chan struct{}
}

// A route leads to a group's primary.
type route struct {
	link
	epoch uint64
	// salvaging is set while the server is getting ready to take the group over.
	salvaging bool
}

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

// next returns the routes of a newer map. They share r's pools for the servers
// that have neither moved nor lost a group.
func (r *routes) next(m *wire.ClusterMap, c Config) *routes {
	next := &routes{version: m.Version, links: map[uint32]link{}, groups: map[uint32]route{}}
	// A server that has lost a group may be dead, with requests waiting on it.
	deposed := map[uint32]bool{}
	for _, g := range m.Groups {
		if was, ok := r.groups[g.Id]; ok && was.server.id != leader(g) {
			deposed[was.server.id] = true
		}
	}
	for _, s := range m.Servers {
		l, known := r.links[s.Id]
		if !known {
			l.server = &server{id: s.Id, slots: make(chan struct{}, serverSlots)}
		}
		if !known || l.addr != s.Addr || deposed[s.Id] {
			l.addr, l.retired = s.Addr, make(chan struct{})
			l.pool = rpc.NewPool(rpc.Endpoint{
				Addr:    s.Addr,
				Dial:    c.Dial,
				Key:     c.Key,
				Want:    rpc.Identity{Cluster: c.Cluster, Server: s.Id},
				Conns:   serverSlots,
				Timeout: c.Timeout,
				Meter:   c.Meter,
			})
		}
		next.links[s.Id] = l
	}
	for _, g := range m.Groups {
		if l, ok := next.links[leader(g)]; ok {
			next.groups[g.Id] = route{link: l, epoch: g.Epoch, salvaging: g.Salvager != 0}
		}
	}
	return next
}

// retire closes the pools that next does not share, which sends their requests
// to look for a new route.
func (r *routes) retire(next *routes) {
	for id, l := range r.links {
		if next.links[id].pool != l.pool {
			l.pool.Close()
			close(l.retired)
		}
	}
}
