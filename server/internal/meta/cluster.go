package meta

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// timing derives the I/O servers' times from the session timeout.
type timing time.Duration

// beatHold is how long the reply to a heartbeat waits for news. The I/O server
// gives up on it after a few seconds, whatever the session timeout.
func (t timing) beatHold() time.Duration { return min(time.Duration(t/10), time.Second) }

// downAfter is how long a silent server counts as up.
func (t timing) downAfter() time.Duration { return time.Duration(t / 2) }

// lease is how long a primary serves reads after a heartbeat. It ends well
// before goneAfter, when others take the place of a silent server.
func (t timing) lease() time.Duration     { return time.Duration(t * 6 / 10) }
func (t timing) goneAfter() time.Duration { return time.Duration(t * 8 / 10) }

// cluster is what the metadata server knows of the I/O servers. Records are
// replaced, never changed, since replies share them.
type cluster struct {
	timing
	// healAfter is how long a server may be away before its copies are made anew.
	healAfter time.Duration
	servers   map[uint32]*ioServer
	groups    map[uint32]*group
	index     *placementIndex // nil when out of date
}

type ioServer struct {
	record     *wire.Server
	disk       *wire.Disk
	version    string
	heardAt    time.Time
	registered bool // as ready, in this epoch
	left       bool // it said that it was stopping
	mapVersion uint64
	progress   []*wire.Progress
	news       signal
	tallies    tallies
	down       bool // as last logged
}

type group struct {
	*wire.Group
	// recent has the keys of its latest chores. Looking those up spares a scan,
	// which steps over every version of a key that is set and deleted again and again.
	recent    map[string]struct{}
	hasChores bool // false only if it has no others
	// A server that a primary can't reach waits longer each time before it joins again.
	drops    int
	rejoinAt time.Time
}

func newCluster(c Config) cluster {
	return cluster{timing: timing(c.SessionTimeout), healAfter: c.HealAfter, servers: map[uint32]*ioServer{}, groups: map[uint32]*group{}}
}

// add records a server, new or not.
func (c *cluster) add(record *wire.Server) *ioServer {
	if c.servers[record.Id] == nil {
		c.servers[record.Id] = &ioServer{}
	}
	c.servers[record.Id].record, c.index = record, nil
	return c.servers[record.Id]
}

// addGroup records a group, new or not.
func (c *cluster) addGroup(record *wire.Group) {
	if c.groups[record.Id] == nil {
		c.groups[record.Id] = &group{recent: map[string]struct{}{}, hasChores: true}
	}
	c.groups[record.Id].Group, c.index = record, nil
}

// putServer and putGroup store a record. publishMap must follow.
func (tx *txn) putServer(record *wire.Server) *ioServer {
	tx.put(serverTable.key(uint64(record.Id)), record)
	return tx.cluster.add(record)
}

func (tx *txn) putGroup(record *wire.Group) {
	tx.put(groupTable.key(uint64(record.Id)), record)
	tx.cluster.addGroup(record)
}

// sorted returns the servers that have not been removed, by id.
func (c *cluster) sorted() (list []*ioServer) {
	for _, id := range slices.Sorted(maps.Keys(c.servers)) {
		if s := c.servers[id]; s.record.Role != wire.ServerRole_SERVER_ROLE_REMOVED {
			list = append(list, s)
		}
	}
	return list
}

func (c *cluster) sortedGroups() (list []*group) {
	for _, id := range slices.Sorted(maps.Keys(c.groups)) {
		list = append(list, c.groups[id])
	}
	return list
}

func (s *ioServer) active() bool { return s.record.Role == wire.ServerRole_SERVER_ROLE_ACTIVE }

// nearlyFull reports whether new data should go elsewhere.
func (s *ioServer) nearlyFull() bool { return s.disk.NearlyFull() }

// awake reports whether a server has been heard lately, or has not had the time
// since the metadata server started.
func (c *cluster) awake(id uint32, now time.Time) bool {
	s := c.servers[id]
	return s != nil && !s.left && now.Sub(s.heardAt) < c.downAfter()
}

// up reports whether a server is known to be serving.
func (c *cluster) up(id uint32, now time.Time) bool {
	return c.awake(id, now) && c.servers[id].registered
}

// gone reports whether a server is sure to serve no group that has copies.
func (c *cluster) gone(id uint32, now time.Time) bool {
	s := c.servers[id]
	return s.left || now.Sub(s.heardAt) > c.goneAfter()
}

// publishMap commits a change that I/O servers must hear of.
func (tx *txn) publishMap() {
	tx.super.MapVersion++
	tx.appendState()
	for _, server := range tx.cluster.servers {
		server.news.fire()
	}
}

func (s *Server) clusterMap() *wire.ClusterMap {
	m := &wire.ClusterMap{Version: s.super.MapVersion}
	for _, id := range slices.Sorted(maps.Keys(s.cluster.servers)) {
		m.Servers = append(m.Servers, s.cluster.servers[id].record)
	}
	for _, g := range s.cluster.sortedGroups() {
		m.Groups = append(m.Groups, g.Group)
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
