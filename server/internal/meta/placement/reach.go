package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// connectivity is what is known of a server's place in the network.
type connectivity struct {
	// upSince is from when the server has been heard without a break.
	upSince time.Time
	// unreachable has those that it could not reach, as of its last heartbeat.
	unreachable []*wire.Unreachable
	// It has been isolated since isolatedAt, and counts as that until isolatedUntil.
	isolatedAt, isolatedUntil time.Time
}

// Isolated reports whether the server sends heartbeats, but takes no connections: another I/O server
// has failed to reach it directly, through others and through the metadata server. No client's word counts for that.
func (s *Server) Isolated(now time.Time) bool { return now.Before(s.network.isolatedUntil) }

// Lasts reports whether a failure to reach a server is a partition: the server has been up throughout,
// and for longer than a dead one can seem to be. reported is when the report came.
func (c *Cluster) Lasts(u *wire.Unreachable, reported, now time.Time) bool {
	s := c.servers[u.Server]
	if !s.Up(now) {
		return false
	}
	began, checked := reported.Add(-time.Duration(u.Began)), reported.Add(-time.Duration(u.Checked))
	return min(checked.Sub(began), checked.Sub(s.network.upSince)) >= c.GoneAfter()
}

// Partitions returns a server's lasting failures to reach others.
func (c *Cluster) Partitions(s *Server, now time.Time) []*wire.Unreachable {
	return slices.DeleteFunc(slices.Clone(s.network.unreachable), func(u *wire.Unreachable) bool { return !s.Up(now) || !c.Lasts(u, s.heardAt, now) })
}

// noteNetwork takes what a heartbeat shows of the network, before the heartbeat counts as heard.
func (c *Cluster) noteNetwork(s *Server, unreachable []*wire.Unreachable, now time.Time) {
	if !s.Awake(now) {
		s.network.upSince = now
	}
	s.network.unreachable = unreachable
	for _, u := range unreachable {
		if !u.Confirmed || !c.Lasts(u, now, now) {
			continue
		}
		other := c.servers[u.Server]
		if !other.Isolated(now) {
			other.network.isolatedAt = now
		}
		other.network.isolatedUntil = now.Add(c.DownAfter())
	}
}

func (e edit) isolated(id uint32) bool { return e.cluster.servers[id].Isolated(e.now) }

// reachable reports whether a server runs, and is not known to take no connections.
func (e edit) reachable(id uint32) bool { return e.up(id) && !e.isolated(id) }

// dropIsolated lets the group go on without the servers that nobody can reach, if another member can
// serve. An isolated primary first hands over the lead, and stays a member until it has heard of that.
func (e edit) dropIsolated() {
	sound := e.Sound()
	next := slices.IndexFunc(sound, e.reachable)
	switch {
	case next < 0:
	case e.isolated(e.Primary()):
		e.promote(sound[next])
	default:
		for _, id := range e.Holders() {
			if e.isolated(id) && (e.Joiner(id) != nil || e.current(id) && e.deposed(id)) {
				e.setAbsent(id)
			}
		}
	}
}
