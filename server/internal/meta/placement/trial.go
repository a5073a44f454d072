package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A trial is what is known of the room that a group needs. Its size is not recorded, so the only way
// to learn that it does not fit is a move that fills a disk. A move that the group can do without
// is not repeated after that, until the server has clearly more room than it had.
//
// It is not stored, and a restart of any of the group's servers forgets it, since the group may have shrunk.
type trial struct {
	// server is the target of the move that is under way, or 0. It had offered when that began.
	server  uint32
	offered room
	// tooLittle is by server, and is zero in whatever has not run out.
	tooLittle map[uint32]room
}

type room struct{ bytes, inodes uint64 }

func roomOn(s *Server) room { return room{s.Disk.GetAvailable(), s.Disk.GetAvailableInodes()} }

// mayFit reports whether a server is worth a move.
func (t trial) mayFit(s *Server) bool {
	has, lacked := roomOn(s), t.tooLittle[s.Id]
	return !s.nearlyFull() && has.bytes >= lacked.bytes+lacked.bytes/4 &&
		(s.Disk.GetInodes() == 0 || has.inodes >= lacked.inodes+lacked.inodes/4)
}

// roomyCandidate is candidate for a move that the group can do without.
func (p picker) roomyCandidate(g *wire.Group, beside []uint32, now time.Time) (uint32, bool) {
	t := p.groups[g.Id].trial
	free := slices.DeleteFunc(p.free(g, now), func(s *Server) bool { return !t.mayFit(s) })
	return p.bestOf(free, g, beside)
}

// tryMove begins a move to a [picker.roomyCandidate].
func (e edit) tryMove(from, to uint32) {
	t := &e.cluster.groups[e.Id].trial
	t.server, t.offered = to, roomOn(e.cluster.servers[to])
	e.move(from, to)
}

// dismissFull gives up on a joiner that can't catch up for lack of room.
func (e edit) dismissFull(id uint32) {
	e.dismiss(id)
	t, disk := &e.cluster.groups[e.Id].trial, e.cluster.servers[id].Disk
	// Otherwise the next server would be recruited, whatever its room and its host.
	if t.server == id || slices.Contains(e.cluster.arranged().pools.strays(e.Group), e.Moving) {
		e.Moving = 0
	}
	if t.server != id {
		return
	}
	if t.server = 0; t.tooLittle == nil {
		t.tooLittle = map[uint32]room{}
	}
	if disk.ShortOfBytes() {
		t.tooLittle[id] = room{bytes: t.offered.bytes}
	} else {
		t.tooLittle[id] = room{inodes: t.offered.inodes}
	}
}

// noteArrival ends a group's trial on a server, whose room the other groups on their way there no longer have.
func (c *Cluster) noteArrival(g *group, server uint32) {
	if g.trial.server != server {
		return
	}
	g.trial = trial{}
	for _, other := range c.groups {
		if other.trial.server == server {
			other.trial.offered = roomOn(c.servers[server])
		}
	}
}
