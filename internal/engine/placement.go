package engine

import (
	"context"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Placement returns where a file's data is now.
func (e *Engine) Placement(ctx context.Context, ino uint64) (p layout.Placement, err error) {
	n := e.enter(ino)
	defer e.leave(n)
	if _, err := n.attr(ctx); err != nil {
		return p, err
	}
	if !n.lease.Meta().IsRegular() {
		return p, wire.Errorf(syscall.EINVAL, "only regular files have data")
	}
	p.Inline = n.data.Inline()
	groups := n.lease.Meta().Groups
	e.mon.Unlocked(func() { p.Servers, err = members(ctx, e.meta, groups) })
	return p, err
}

// members asks for a new map, since a client's own follows only the primaries.
func members(ctx context.Context, meta *session.Client, groups []uint32) ([][]layout.ServerID, error) {
	m, err := session.Send(ctx, meta, session.Priority, wire.GetMap, &wire.Empty{})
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

// KnownInode returns a copy of an inode as this client last saw it, or nil. It asks
// no server, so that a simulator can look on without disturbing any lease.
func (e *Engine) KnownInode(ino uint64) *wire.Inode {
	e.mon.Lock()
	defer e.mon.Unlock()
	if n := e.nodes.Get(ino); n != nil {
		return proto.CloneOf(n.lease.Meta())
	}
	return nil
}
