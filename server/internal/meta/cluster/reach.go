package cluster

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Lasts reports whether a failure to reach an I/O server, which was reported at that time, is a partition.
func (c *Cluster) Lasts(u *wire.Unreachable, reported, now time.Time) bool {
	return c.placement.Network.Lasts(u, reported, now)
}

// addPartitions adds those between I/O servers to a status.
func (c *Cluster) addPartitions(reply *wire.StatusReply, now time.Time) {
	for _, server := range c.placement.Servers() {
		for _, u := range c.placement.Network.Partitions(server, now) {
			p := reply.PartitionOf(u)
			p.FromServers, p.Isolated = append(p.FromServers, server.Id), !u.Relayed && c.placement.Network.Isolated(u.Server, now)
		}
	}
}

// locate returns the address of an I/O server, for another that can reach it only through this server.
// Users could slow everyone down with their data, so they must go through I/O servers.
func (r *Registry) locate(ctx context.Context, id uint32) (addr string, err error) {
	if rpc.User(ctx) != nil {
		return "", wire.Errorf(syscall.EPERM, "the metadata server relays no user's data: ask an I/O server")
	}
	c := r.Cluster
	err = c.db.Run(ctx, func(*txn.Tx) error {
		server, err := c.placement.Named(id)
		if err == nil {
			addr = server.Addr
		}
		return err
	})
	return addr, err
}
