package placement

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// CheckCalm fails while data is unavailable or being moved.
func (a Admin) CheckCalm(now time.Time) error {
	if h := a.cluster.Health(now); h.Unavailable+h.Healing+h.Moving > 0 || a.cluster.anyUnserved(now) {
		return wire.Errorf(syscall.EBUSY, "data is unavailable or being moved already: wait until pfs status shows neither")
	}
	return nil
}

// Rebalance starts to move groups from the fullest servers of each pool to its emptiest. bytes has the size of each group.
func (a Admin) Rebalance(bytes map[uint32]int64, now time.Time) (*wire.RebalanceReply, error) {
	c := a.cluster
	if err := a.CheckCalm(now); err != nil {
		return nil, err
	}
	b := &balance{cluster: c, now: now, bytes: bytes, held: map[uint32]int64{}}
	for _, s := range c.arranged().pools.everywhere.spread {
		if s.Up(now) && !c.Network.Isolated(s.Id, now) && s.Disk.GetTotal() > 0 {
			b.servers = append(b.servers, s)
		}
	}
	for _, g := range c.Groups() {
		for _, holder := range g.Holders() {
			b.held[holder] += bytes[g.Id]
		}
	}
	reply := &wire.RebalanceReply{}
	for moved := b.move(); moved > 0; moved = b.move() {
		reply.Groups, reply.Bytes = reply.Groups+1, reply.Bytes+uint64(moved)
	}
	return reply, nil
}

// A balance is how the bytes will lie once the moves so far are done.
type balance struct {
	cluster *Cluster
	now     time.Time
	bytes   map[uint32]int64 // by group
	held    map[uint32]int64 // by server
	servers []*Server
}

// fill returns the share of its disk that a server would use with extra bytes more.
func (b *balance) fill(s *Server, extra int64) float64 {
	return float64(b.held[s.Id]+extra) / float64(s.Disk.Total)
}

// move starts one move that evens things out, and returns its bytes, or 0 if there is none.
func (b *balance) move() int64 {
	slices.SortStableFunc(b.servers, func(x, y *Server) int { return cmp.Compare(b.fill(y, 0), b.fill(x, 0)) })
	for i, from := range b.servers {
		for _, to := range slices.Backward(b.servers[i+1:]) {
			g := b.best(from, to)
			if g == nil {
				continue
			}
			b.cluster.edit(g.Id, b.now, func(e edit) { e.move(from.Id, to.Id) })
			b.held[from.Id] -= b.bytes[g.Id]
			b.held[to.Id] += b.bytes[g.Id]
			return b.bytes[g.Id]
		}
	}
	return 0
}

// best returns the group whose move leaves the fuller of two servers emptiest.
func (b *balance) best(from, to *Server) (best *wire.Group) {
	if from.Pool != to.Pool {
		return nil
	}
	// A gain of less than a few percent is not worth the copying.
	c, worst := b.cluster, b.fill(from, 0)*0.97
	for _, g := range c.Groups() {
		size, others := b.bytes[g.Id], without(slices.Clone(g.Members), from.Id)
		movable := len(others) < len(g.Members) && len(g.Holders()) == len(g.Members) && len(g.Leavers)+len(g.Shaken) == 0 &&
			!slices.Contains(others, to.Id) && c.arranged().pools.of(g).has(to)
		if after := max(b.fill(from, -size), b.fill(to, size)); movable && after < worst && uint64(size) < to.Disk.Available && !to.nearlyFull() && b.safe(g, from, to) {
			best, worst = g, after
		}
	}
	return best
}

// safe reports whether a copy may move. It never comes closer to the others, except that a
// domain gives up what it has beyond its share, to any host without a copy.
func (b *balance) safe(g *wire.Group, from, to *Server) bool {
	if g.Set != nil {
		return b.cluster.arranged().keepsApart(g, from.Id, to.Id)
	}
	d, others := b.cluster.arranged().pools.of(g).domains, without(slices.Clone(g.Members), from.Id)
	now, then := d.exposureOf(from.Id, others), d.exposureOf(to.Id, others)
	return then.compare(now) <= 0 || then.host == 0 && d.surplusOf(g.Copies).filled(from, 1)
}
