package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// State is what a cluster stores beside its records.
type State struct {
	// MapVersion rises when a server or group changes, and when a session ends.
	MapVersion uint64
	// Sequence orders writes, changes of the map and the histories of folders.
	// It rises with the map's version, and whenever the caller advances it.
	Sequence              uint64
	NextServer, NextGroup uint32
	// Maintenance keeps servers that are away from being replaced.
	Maintenance bool
}

// Records are what a cluster stores. They are replaced, never changed, since replies share them.
type Records struct {
	Servers []*wire.Server
	Groups  []*wire.Group
	Folders []*wire.FolderRecord
}

// A Cluster is the I/O servers and their groups.
type Cluster struct {
	Timing
	Network Network
	Folders Folders
	// GroupsPerHome is how many groups of one kind a server is given. Zero means the usual number.
	GroupsPerHome int
	// healAfter is how long a server may be away before its copies are made anew.
	healAfter time.Duration
	state     State
	servers   roster
	groups    map[uint32]*group
	index     *index // nil when out of date
	// changedIn is the map version in which a server or group last changed.
	changedIn uint64
	// unsaved has the servers and groups for the next commit.
	unsaved Records
}

type group struct {
	*wire.Group
	// A server that a primary can't reach waits longer each time before it joins again.
	drops    int
	rejoinAt time.Time
	trial    trial
}

// New returns the cluster of a metadata server that is starting. Commit must follow.
func New(timing Timing, healAfter time.Duration, state State, stored Records, now time.Time) *Cluster {
	c := &Cluster{Timing: timing, healAfter: healAfter, state: state, changedIn: state.MapVersion, servers: roster{}, groups: map[uint32]*group{}}
	c.Network = Network{timing: timing, servers: c.servers, known: map[uint32]connectivity{}}
	c.Folders = Folders{timing: timing, servers: c.servers}
	for _, record := range stored.Servers {
		// Until they have had time to say so, servers count as up.
		c.addServer(record).expect(now)
	}
	for _, record := range stored.Groups {
		c.groups[record.Id] = &group{Group: record}
	}
	c.Folders.load(stored.Folders, state.Sequence)
	return c
}

func (s *Server) expect(now time.Time) { s.heardAt, s.process.heardAt = now, now }

func (c *Cluster) addServer(record *wire.Server) *Server {
	s := c.servers[record.Id]
	if s == nil {
		s = &Server{timing: c.Timing}
		c.servers[record.Id] = s
	}
	s.Server, c.index = record, nil
	c.Folders.follow(s)
	return s
}

func (c *Cluster) putServer(record *wire.Server) *Server {
	c.unsaved.Servers = append(c.unsaved.Servers, record)
	return c.addServer(record)
}

func (c *Cluster) putGroup(record *wire.Group) {
	c.unsaved.Groups = append(c.unsaved.Groups, record)
	if c.groups[record.Id] == nil {
		c.groups[record.Id] = &group{}
	}
	c.groups[record.Id].Group, c.index = record, nil
}

// Commit returns the records that have changed since the last call, later ones last.
// If a server or group is among them, the map has a new version. It must follow each
// call that may change the cluster, also one that failed.
func (c *Cluster) Commit() Records {
	changed := c.unsaved
	changed.Folders = c.Folders.commit()
	if c.unsaved = (Records{}); len(changed.Servers)+len(changed.Groups) > 0 {
		c.Republish()
	}
	return changed
}

// Republish gives the map a new version, which everyone must fetch whole.
func (c *Cluster) Republish() {
	c.Fence()
	c.changedIn = c.state.MapVersion
}

// Fence gives the map a new version, which I/O servers must hear of before they serve it.
func (c *Cluster) Fence() {
	c.state.MapVersion++
	c.state.Sequence++
}

// Advance raises the sequence, to at least that.
func (c *Cluster) Advance(least uint64) { c.state.Sequence = max(c.state.Sequence+1, least) }

// State returns what is to be stored beside the records.
func (c *Cluster) State() State { return c.state }

// ChangedSince reports whether any server or group differs from the map of that version.
func (c *Cluster) ChangedSince(version uint64) bool {
	return version < c.changedIn || version > c.state.MapVersion
}

// Map returns the servers and groups.
func (c *Cluster) Map() *wire.ClusterMap {
	m := &wire.ClusterMap{Version: c.state.MapVersion, Groups: c.Groups()}
	for _, id := range slices.Sorted(maps.Keys(c.servers)) {
		m.Servers = append(m.Servers, c.servers[id].Server)
	}
	return m
}

// Server returns a server, which may have been removed, or nil.
func (c *Cluster) Server(id uint32) *Server { return c.servers[id] }

// Servers returns those that have not been removed, by id.
func (c *Cluster) Servers() []*Server { return c.servers.list() }

// Group returns a group, or nil.
func (c *Cluster) Group(id uint32) *wire.Group {
	if g := c.groups[id]; g != nil {
		return g.Group
	}
	return nil
}

// Groups returns the groups by id. The caller must not change the list.
func (c *Cluster) Groups() []*wire.Group { return c.arranged().groups }

// Excuse stops the servers' clocks for a time when the metadata server stood still.
// later returns what a moment of that time, or before it, is to count as. It keeps the zero time.
func (c *Cluster) Excuse(later func(time.Time) time.Time) {
	for _, s := range c.servers {
		s.heardAt, s.process.heardAt = later(s.heardAt), later(s.process.heardAt)
		s.process.rival.since = later(s.process.rival.since)
	}
	c.Folders.firstHeardAt = later(c.Folders.firstHeardAt)
}
