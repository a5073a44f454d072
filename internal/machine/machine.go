// Package machine lets a simulator stand in for the machine under a server, or a client
// of the Go API. The stand-in travels in the context of the server's start or the client's
// dial, so that the exported API has no trace of it.
package machine

import (
	"context"
	"net"

	"github.com/pfs/pfs/internal/machine/disk"
)

// A Machine has a network and disks.
type Machine interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
	// Volume returns what is mounted at a path at this moment.
	Volume(path string) (Volume, error)
}

// A Volume is a mounted disk.
type Volume struct {
	Disk disk.Disk
	// Boot names this run of the machine, and Mount this mount of the disk.
	Boot, Mount string
}

type key struct{}

// With returns a context whose servers and clients run on m.
func With(ctx context.Context, m Machine) context.Context { return context.WithValue(ctx, key{}, m) }

// From returns the stand-in that a context carries, or nil for the real machine.
func From(ctx context.Context) Machine {
	m, _ := ctx.Value(key{}).(Machine)
	return m
}

type groupsKey struct{}

// WithGroupsPerHome returns a context whose metadata server gives each I/O server n
// groups of a kind. With few groups, a simulator's few files share them as real ones
// do, and the cluster map is cheap.
func WithGroupsPerHome(ctx context.Context, n int) context.Context {
	return context.WithValue(ctx, groupsKey{}, n)
}

// GroupsPerHome returns the number that a context carries, or 0.
func GroupsPerHome(ctx context.Context) int {
	n, _ := ctx.Value(groupsKey{}).(int)
	return n
}
