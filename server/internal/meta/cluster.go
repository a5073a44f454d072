package meta

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// beatHold is how long the reply to a heartbeat waits for news.
	beatHold = time.Second
	// downAfter is how long a silent I/O server counts as up.
	downAfter = 5 * time.Second
)

// cluster is what the metadata server knows of the I/O servers. Records are
// replaced, never changed, since replies share them.
type cluster struct {
	servers map[uint32]*ioServer
	groups  map[uint32]*wire.Group
	spread  []*ioServer // in the order of placement; nil when out of date
}

type ioServer struct {
	record     *wire.Server
	groups     []uint32 // of which it is the only member
	disk       *wire.Disk
	heardAt    time.Time
	registered bool // in this epoch
	hasChores  bool // false only if it has none
	news       signal
}

func newCluster() cluster {
	return cluster{servers: map[uint32]*ioServer{}, groups: map[uint32]*wire.Group{}}
}

// add records a server, new or not.
func (c *cluster) add(record *wire.Server) *ioServer {
	if c.servers[record.Id] == nil {
		c.servers[record.Id] = &ioServer{hasChores: true}
	}
	c.servers[record.Id].record, c.spread = record, nil
	return c.servers[record.Id]
}

func (c *cluster) addGroup(g *wire.Group) {
	c.groups[g.Id] = g
	primary := c.servers[g.Members[0]]
	primary.groups = append(primary.groups, g.Id)
}

// sorted returns the servers by id.
func (c *cluster) sorted() []*ioServer {
	var list []*ioServer
	for _, id := range slices.Sorted(maps.Keys(c.servers)) {
		list = append(list, c.servers[id])
	}
	return list
}

func (s *ioServer) up(now time.Time) bool { return now.Sub(s.heardAt) < downAfter }

// publishMap commits a change that I/O servers must hear of.
func (tx *txn) publishMap() {
	tx.super.MapVersion++
	tx.appendState()
	for _, server := range tx.cluster.servers {
		server.news.fire()
	}
}

func (s *Server) clusterMap() *wire.ClusterMap {
	m := &wire.ClusterMap{Version: s.super.MapVersion, Groups: slices.Collect(maps.Values(s.cluster.groups))}
	for _, server := range s.cluster.sorted() {
		m.Servers = append(m.Servers, server.record)
	}
	return m
}

func (s *Server) getMap(ctx context.Context, _ *wire.Empty) (m *wire.ClusterMap, err error) {
	err = s.run(ctx, 0, func(*txn) error {
		m = s.clusterMap()
		return nil
	})
	return m, err
}

func (s *Server) status(ctx context.Context, _ *wire.Empty) (*wire.StatusReply, error) {
	disk, err := s.config.Folder.Disk()
	if err != nil {
		return nil, err
	}
	reply := &wire.StatusReply{Disk: disk}
	return reply, s.run(ctx, 0, func(tx *txn) error {
		reply.Cluster, reply.Inodes, reply.Sessions = s.super.Cluster, s.super.Inodes, uint32(len(s.sessions))
		for _, server := range s.cluster.sorted() {
			up := server.registered && server.up(tx.now)
			reply.Servers = append(reply.Servers, &wire.ServerStatus{Server: server.record, Up: up, Disk: server.disk})
		}
		return nil
	})
}
