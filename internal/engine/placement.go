package engine

import (
	"context"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Placement returns where a file's data is now.
func (e *Engine) Placement(ctx context.Context, ino uint64) (p layout.Placement, err error) {
	n := e.enter(ino)
	defer e.leave(n)
	if _, err := e.attr(ctx, n); err != nil {
		return p, err
	}
	if !n.inode.IsRegular() {
		return p, wire.Errorf(syscall.EINVAL, "only regular files have data")
	}
	p.Inline = n.inline()
	groups := n.inode.Groups
	e.unlocked(func() { p.Servers, err = e.members(ctx, groups) })
	return p, err
}

// members asks for a new map, since a client's own follows only the primaries.
func (e *Engine) members(ctx context.Context, groups []uint32) ([][]layout.ServerID, error) {
	m, _, err := send(ctx, e.answers, wire.GetMap, &wire.Empty{}, time.Now().Add(e.config.Timeout))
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
	e.mu.Lock()
	defer e.mu.Unlock()
	if n := e.nodes[ino]; n != nil {
		return proto.CloneOf(n.inode)
	}
	return nil
}
