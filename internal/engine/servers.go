package engine

import (
	"context"
	"slices"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// The functions in this file need the mutex, and let go of it. They ask the metadata server,
// because a client hears of a drain or a removal only when it next uses the old server.

// primaries returns the server that leads each of the groups now.
func (e *Engine) primaries(ctx context.Context, groups []uint32) (ids []layout.ServerID, err error) {
	e.mon.Unlocked(func() {
		// The reply has only the version, unless a server or group has changed.
		var m *wire.ClusterMap
		m, err = session.Send(ctx, e.meta, session.Priority, wire.GetMapSince, &wire.MapRequest{Known: e.seenMap.Load()})
		if wire.Unsupported(err) {
			m, err = session.Send(ctx, e.meta, session.Priority, wire.GetMap, &wire.Empty{})
		}
		if err == nil {
			e.seenMap.Store(m.Version)
			ids, err = e.objects.Servers(ctx, groups, m.Version)
		}
	})
	return ids, err
}

// serversThatAre returns the I/O servers that have one of the roles now.
func (e *Engine) serversThatAre(ctx context.Context, roles ...wire.ServerRole) (ids []layout.ServerID, err error) {
	var m *wire.ClusterMap
	e.mon.Unlocked(func() { m, err = session.Send(ctx, e.meta, session.Priority, wire.GetMap, &wire.Empty{}) })
	for _, server := range m.GetServers() {
		if slices.Contains(roles, server.Role) {
			ids = append(ids, layout.ServerID(server.Id))
		}
	}
	return ids, err
}
