package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A Network is what the I/O servers' heartbeats show of who can reach whom. None of it is
// stored, and it changes no server or group.
type Network struct {
	timing  Timing
	servers roster // only read
	known   map[uint32]connectivity
}

// connectivity is what is known of a server's place in the network.
type connectivity struct {
	// upSince is from when the server has been heard without a break.
	upSince time.Time
	// unreachable has those that it could not reach, as of its last heartbeat.
	unreachable []*wire.Unreachable
	// It has been isolated since isolatedAt, and counts as that until isolatedUntil.
	isolatedAt, isolatedUntil time.Time
}

// Isolated reports whether a server sends heartbeats, but takes no connections: another I/O server
// has failed to reach it directly, through others and through the metadata server. No client's word counts for that.
func (n *Network) Isolated(id uint32, now time.Time) bool {
	return now.Before(n.known[id].isolatedUntil)
}

// isolatedFor returns how long a server has been isolated, or 0 if it is not.
func (n *Network) isolatedFor(id uint32, now time.Time) time.Duration {
	if !n.Isolated(id, now) {
		return 0
	}
	return now.Sub(n.known[id].isolatedAt)
}

// Lasts reports whether a failure to reach a server is a partition: the server has been up throughout,
// and for longer than a dead one can seem to be. reported is when the report came.
func (n *Network) Lasts(u *wire.Unreachable, reported, now time.Time) bool {
	if !n.servers[u.Server].Up(now) {
		return false
	}
	began, checked := reported.Add(-time.Duration(u.Began)), reported.Add(-time.Duration(u.Checked))
	return min(checked.Sub(began), checked.Sub(n.known[u.Server].upSince)) >= n.timing.GoneAfter()
}

// Partitions returns a server's lasting failures to reach others.
func (n *Network) Partitions(s *Server, now time.Time) []*wire.Unreachable {
	return slices.DeleteFunc(slices.Clone(n.known[s.Id].unreachable), func(u *wire.Unreachable) bool { return !s.Up(now) || !n.Lasts(u, s.heardAt, now) })
}

// noteReady forgets what was known of a server before it registered.
func (n *Network) noteReady(id uint32, now time.Time) { n.known[id] = connectivity{upSince: now} }

// noteHeartbeat takes what a heartbeat shows of the network, before the heartbeat counts as heard.
func (n *Network) noteHeartbeat(s *Server, unreachable []*wire.Unreachable, now time.Time) {
	own := n.known[s.Id]
	if !s.Awake(now) {
		own.upSince = now
	}
	own.unreachable = unreachable
	n.known[s.Id] = own
	for _, u := range unreachable {
		if !u.Confirmed || !n.Lasts(u, now, now) {
			continue
		}
		other := n.known[u.Server]
		if !n.Isolated(u.Server, now) {
			other.isolatedAt = now
		}
		other.isolatedUntil = now.Add(n.timing.DownAfter())
		n.known[u.Server] = other
	}
}

func (e edit) isolated(id uint32) bool { return e.cluster.Network.Isolated(id, e.now) }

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
