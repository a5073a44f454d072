package cluster

import (
	"cmp"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// AddStatus fills in the cluster's part of a reply to pfs status.
func (c *Cluster) AddStatus(reply *wire.StatusReply, now time.Time) {
	super := c.Super()
	reply.Cluster, reply.Maintenance, reply.BackupTime = super.Cluster, super.Maintenance, super.BackupTime
	reply.Health, reply.Awaited = c.placement.Health(now), c.Gate.awaited()
	reply.Behind, reply.Unconfirmed = super.Behind, !c.Gate.confirmed
	reply.Pools, reply.Parity = c.placement.Pools(now), c.placement.Sets(now)
	c.addPartitions(reply, now)
	for _, salvage := range reply.Health.Salvages {
		salvage.TooOld = c.placement.Server(salvage.Server).Up(now) && c.contacts.of(salvage.Server).format <= wire.FirstFormat
	}
	for _, server := range c.placement.Servers() {
		contact, up := c.contacts.of(server.Id), server.Up(now)
		reply.Servers = append(reply.Servers, &wire.ServerStatus{
			Server: server.Server, Version: contact.version, Up: up, Disk: server.Disk, Groups: uint32(c.placement.Load(server, now)),
			Quarantined: server.Quarantined(), HeardAt: max(server.HeardAt().UnixMilli(), 0),
		})
		for _, p := range contact.progress {
			if up {
				reply.Health.Objects += p.Objects
				reply.Health.ObjectsDone += p.Done
			}
		}
	}
}

// Activity returns what pfs top shows of the I/O servers.
func (c *Cluster) Activity(now time.Time) (list []*wire.ServerActivity) {
	for _, server := range c.placement.Servers() {
		activity := &wire.ServerActivity{Id: server.Id, Addr: server.Addr}
		if server.Up(now) {
			activity.Tallies = cmp.Or(c.contacts.of(server.Id).activity.Current(now), &wire.Tallies{})
		}
		list = append(list, activity)
	}
	return list
}
