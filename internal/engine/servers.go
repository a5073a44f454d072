package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// The functions in this file need the mutex, and let go of it. They ask the metadata server,
// because a client hears of a drain or a removal only when it next uses the old server.

// A seenMap is the version that the cluster map had at some time.
type seenMap struct {
	version uint64
	at      time.Time
}

// primaries returns the server that leads each of the groups, by a map that was current at most
// maxAge ago and has at least that version.
func (e *Engine) primaries(ctx context.Context, groups []uint32, version uint64, maxAge time.Duration) (ids []layout.ServerID, err error) {
	if time.Since(e.seenMap.at) >= maxAge {
		if err := e.askMapVersion(ctx); err != nil {
			return nil, err
		}
	}
	version = max(version, e.seenMap.version)
	e.mon.Unlocked(func() { ids, err = e.objects.Servers(ctx, groups, version) })
	return ids, err
}

func (e *Engine) askMapVersion(ctx context.Context) (err error) {
	var m *wire.ClusterMap
	known, asked := e.seenMap.version, time.Now()
	e.mon.Unlocked(func() {
		// The reply has only the version, unless a server or group has changed.
		m, err = session.Send(ctx, e.meta, session.Priority, wire.GetMapSince, &wire.MapRequest{Known: known})
		if wire.Unsupported(err) {
			m, err = session.Send(ctx, e.meta, session.Priority, wire.GetMap, &wire.Empty{})
		}
	})
	if err == nil && !asked.Before(e.seenMap.at) {
		e.seenMap = seenMap{m.Version, asked}
	}
	return err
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
