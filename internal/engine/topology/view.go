// Package topology answers a client's questions about the I/O servers: which of them hold a file,
// which are left in the cluster, and how large an object they can store.
package topology

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A Server is the metadata server. It is called without the mutex.
type Server interface {
	Map(ctx context.Context) (*wire.ClusterMap, error)
	// MapSince gives only the version, unless a server or group has changed since the known one.
	MapSince(ctx context.Context, known uint64) (*wire.ClusterMap, error)
	Status(ctx context.Context) (*wire.StatusReply, error)
	Capacity(ctx context.Context, ino uint64) (*wire.CapacityReply, error)
}

// Routes is the map by which the client reaches objects. It is called without the mutex.
type Routes interface {
	// Servers returns the primary of each group, by a map of at least that version.
	Servers(ctx context.Context, groups []uint32, version uint64) ([]layout.ServerID, error)
}

// A View asks the metadata server, because the client's own routes learn of a drain or a removal
// only when it next uses the old server. The monitor's mutex guards a View. Its methods need the
// mutex, and let go of it while they ask.
type View struct {
	mon    *monitor.Monitor
	server Server
	routes Routes

	// The map had this version at that time.
	version uint64
	askedAt time.Time
}

// NewView returns a View that has asked nothing yet.
func NewView(mon *monitor.Monitor, server Server, routes Routes) *View {
	return &View{mon: mon, server: server, routes: routes}
}

// Primaries returns the server that leads each of the groups, by a map that was current at most
// maxAge ago and has at least that version.
func (v *View) Primaries(ctx context.Context, groups []uint32, version uint64, maxAge time.Duration) (ids []layout.ServerID, err error) {
	if time.Since(v.askedAt) >= maxAge {
		if err := v.askVersion(ctx); err != nil {
			return nil, err
		}
	}
	version = max(version, v.version)
	v.mon.Unlocked(func() { ids, err = v.routes.Servers(ctx, groups, version) })
	return ids, err
}

func (v *View) askVersion(ctx context.Context) (err error) {
	var m *wire.ClusterMap
	known, asked := v.version, time.Now()
	v.mon.Unlocked(func() {
		if m, err = v.server.MapSince(ctx, known); wire.Unsupported(err) {
			m, err = v.server.Map(ctx)
		}
	})
	if err == nil && !asked.Before(v.askedAt) {
		v.version, v.askedAt = m.Version, asked
	}
	return err
}

// Members returns the servers that have a current copy of each of the groups now.
func (v *View) Members(ctx context.Context, groups []uint32) ([][]layout.ServerID, error) {
	m, err := v.askMap(ctx)
	byID := map[uint32]*wire.Group{}
	for _, g := range m.GetGroups() {
		byID[g.Id] = g
	}
	servers := make([][]layout.ServerID, len(groups))
	for i, group := range groups {
		servers[i] = []layout.ServerID{}
		for _, id := range byID[group].GetMembers() {
			servers[i] = append(servers[i], layout.ServerID(id))
		}
	}
	return servers, err
}

// ServersThatAre returns the I/O servers that have one of the roles now.
func (v *View) ServersThatAre(ctx context.Context, roles ...wire.ServerRole) (ids []layout.ServerID, err error) {
	m, err := v.askMap(ctx)
	for _, server := range m.GetServers() {
		if slices.Contains(roles, server.Role) {
			ids = append(ids, layout.ServerID(server.Id))
		}
	}
	return ids, err
}

// ActiveIn returns the I/O servers of a pool that take new files now.
func (v *View) ActiveIn(ctx context.Context, pool layout.Pool) (ids []layout.ServerID, err error) {
	m, err := v.askMap(ctx)
	for _, server := range m.GetServers() {
		if server.Role == wire.ServerRole_SERVER_ROLE_ACTIVE && server.InPool() == pool {
			ids = append(ids, layout.ServerID(server.Id))
		}
	}
	return ids, err
}

// PoolOfList returns the pool that a list of servers implies, which is empty unless they are all in one.
func (v *View) PoolOfList(ctx context.Context, ids []layout.ServerID) (layout.Pool, error) {
	m, err := v.askMap(ctx)
	var pools []layout.Pool
	for _, server := range m.GetServers() {
		if server.Role != wire.ServerRole_SERVER_ROLE_REMOVED && slices.Contains(ids, layout.ServerID(server.Id)) {
			pools = append(pools, server.InPool())
		}
	}
	if len(slices.Compact(pools)) != 1 {
		return "", err
	}
	return pools[0], nil
}

// Status describes the servers as they are now.
func (v *View) Status(ctx context.Context) (status *wire.StatusReply, err error) {
	v.mon.Unlocked(func() { status, err = v.server.Status(ctx) })
	return status, err
}

// SpaceAt returns that of a file's pool, as it would be without the trash.
func (v *View) SpaceAt(ctx context.Context, ino uint64) (*wire.Disk, error) {
	var reply *wire.CapacityReply
	var err error
	if v.mon.Unlocked(func() { reply, err = v.server.Capacity(ctx, ino) }); err != nil {
		return nil, err
	}
	return reply.Status.Space(), nil
}

func (v *View) askMap(ctx context.Context) (m *wire.ClusterMap, err error) {
	v.mon.Unlocked(func() { m, err = v.server.Map(ctx) })
	return m, err
}

// Fit returns what l comes to for a new file in a cluster that may have shrunk: a list with a
// server that is gone counts only by its length, and the stripe count is lowered to what is left.
func Fit(l layout.Layout, servers []layout.ServerID) layout.Layout {
	if slices.ContainsFunc(l.Servers, func(id layout.ServerID) bool { return !slices.Contains(servers, id) }) {
		l.StripeCount, l.Servers = len(l.Servers), nil
	}
	if l.StripeCount > len(servers) && len(l.Strips) == 0 {
		l.StripeCount = max(len(servers), l.Bands)
	}
	return l
}
