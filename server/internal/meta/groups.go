package meta

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// A draft is the next state of a group.
//
// What must hold: every member has every acknowledged write, or if it is shaken,
// every synced one. So a server becomes one only on its primary's word, and the
// last one never stops being one, unless an admin gives it up. And a member that
// was the primary may serve reads until it hears otherwise or its lease ends, so
// until then no write may go past it.
type draft struct {
	*wire.Group
	tx *txn
}

// redraft stores what change makes of a group, and reports whether that is
// anything new. publishMap must then follow.
func (tx *txn) redraft(g *group, change func(draft)) bool {
	d := draft{proto.CloneOf(g.Group), tx}
	d.Epoch++
	change(d)
	if d.Epoch--; proto.Equal(d.Group, g.Group) {
		return false
	}
	d.Epoch++
	if d.Primary() != g.Primary() {
		d.PrimarySince = tx.super.MapVersion + 1
	}
	tx.putGroup(d.Group)
	return true
}

func without(ids []uint32, id uint32) []uint32 {
	return slices.DeleteFunc(ids, func(other uint32) bool { return other == id })
}

// remove takes a server out of every list.
func (d draft) remove(id uint32) {
	d.Members, d.Absent, d.Leavers = without(d.Members, id), without(d.Absent, id), without(d.Leavers, id)
	d.Shaken = without(d.Shaken, id)
	d.Joiners = slices.DeleteFunc(d.Joiners, func(j *wire.Joiner) bool { return j.Server == id })
}

func (d draft) join(id uint32) {
	d.remove(id)
	d.Joiners = append(d.Joiners, &wire.Joiner{Server: id, Since: d.Epoch})
}

func (d draft) setAbsent(id uint32) {
	d.remove(id)
	d.Absent = append(d.Absent, id)
}

func (d draft) dismiss(id uint32) {
	d.remove(id)
	d.Leavers = append(d.Leavers, id)
}

func (d draft) promote(id uint32) { d.Members = slices.Insert(without(d.Members, id), 0, id) }

func (d draft) up(id uint32) bool { return d.tx.cluster.up(id, d.tx.now) }

// deposed reports whether a member is sure not to act as the primary any more.
func (d draft) deposed(id uint32) bool {
	return id != d.Primary() && d.tx.cluster.servers[id].mapVersion >= d.PrimarySince || d.tx.cluster.gone(id, d.tx.now)
}

// wanted reports whether a server should go on holding a copy.
func (d draft) wanted(id uint32) bool {
	c, s := &d.tx.cluster, d.tx.cluster.servers[id]
	overdue := !d.tx.super.Maintenance && c.gone(id, d.tx.now) && d.tx.now.Sub(s.heardAt) > c.healAfter
	return s.active() && id != d.Moving && !overdue
}

func (d draft) onlyWanted(ids []uint32) []uint32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id uint32) bool { return !d.wanted(id) })
}

// steer takes every group a step towards what it should be.
func (tx *txn) steer() {
	changed := false
	for _, g := range tx.cluster.sortedGroups() {
		if tx.settled(g) {
			continue
		}
		if tx.redraft(g, func(d draft) { d.step(tx.now.After(g.rejoinAt)) }) {
			changed = true
			tx.config.Log.Debug("a group changed", zap.Stringer("group", g.Group))
		}
	}
	if changed {
		tx.publishMap()
	}
}

// settled spares the usual group a draft.
func (tx *txn) settled(g *group) bool {
	c := &tx.cluster
	return len(g.Members) == int(g.Copies) && len(g.Joiners)+len(g.Absent)+len(g.Shaken) == 0 && g.Moving == 0 && g.Primary() == g.Home &&
		!slices.ContainsFunc(g.Members, func(id uint32) bool {
			return !c.servers[id].active() || c.gone(id, tx.now) || c.placement().domains > 1 && c.neighbours(id, g.Members) > 0
		})
}

func (d draft) step(mayRejoin bool) {
	if len(d.Members) == 0 {
		// Its data was given up.
		if id, ok := d.tx.candidate(d.Group, nil); ok {
			d.Members, d.Home = []uint32{id}, id
		}
		return
	}
	d.reviewShaken()
	if primary := d.Primary(); d.dropGone() && d.Primary() == primary && d.up(primary) {
		if mayRejoin {
			d.spread()
			d.recruit()
		}
		d.trim()
	}
}

// dropGone lets the group go on without the servers that are gone, if a member
// is left to do so.
func (d draft) dropGone() (serving bool) {
	if !slices.ContainsFunc(d.Sound(), d.up) {
		return false
	}
	for _, id := range d.Holders() {
		if !slices.Contains(d.Absent, id) && d.tx.cluster.gone(id, d.tx.now) {
			d.setAbsent(id)
		}
	}
	return true
}

// target returns how many members the group can have.
func (d draft) target() int {
	return max(1, min(int(d.Copies), len(d.tx.cluster.placement().spread)))
}

// spread moves a copy out of a failure domain that has another, if it now can.
func (d draft) spread() {
	if d.Moving != 0 || len(d.onlyWanted(d.Members)) != d.target() || len(d.Holders()) != d.target() {
		return
	}
	for _, from := range slices.Backward(d.Members) {
		c, others := &d.tx.cluster, without(slices.Clone(d.Members), from)
		to, ok := d.tx.candidate(d.Group, others)
		if ok && !c.servers[to].nearlyFull() && c.neighbours(to, others) < c.neighbours(from, others) {
			d.move(from, to)
			return
		}
	}
}

// move begins to replace a member.
func (d draft) move(from, to uint32) {
	d.join(to)
	if d.Moving = from; d.Home == from {
		d.Home = to
	}
}

// recruit takes back the absent, and finds servers for the copies that are missing.
func (d draft) recruit() {
	for _, id := range d.onlyWanted(d.Absent) {
		if d.up(id) && len(d.onlyWanted(d.Members)) < d.target() {
			d.join(id)
		}
	}
	if staying := d.onlyWanted(d.Holders()); len(staying) < d.target() {
		if id, ok := d.tx.candidate(d.Group, staying); ok {
			d.join(id)
		} else {
			d.Moving = 0 // there is nowhere to move to
		}
	}
}

// trim gives up the copies that are not needed once there are enough that are,
// and hands the lead to the group's home.
func (d draft) trim() {
	keep := d.onlyWanted(d.Members)
	if len(keep) == 0 {
		return
	}
	if !slices.Contains(d.onlyWanted(d.Holders()), d.Home) {
		d.Home = keep[len(keep)-1]
	}
	if d.Home != d.Primary() && slices.Contains(keep, d.Home) && d.up(d.Home) {
		d.promote(d.Home)
		return
	}
	if len(keep) < d.target() {
		return
	}
	keep = keep[:d.target()]
	for _, id := range d.Holders() {
		if !slices.Contains(keep, id) && (!slices.Contains(d.Members, id) || d.deposed(id)) {
			d.dismiss(id)
		}
	}
	if !slices.Contains(d.Holders(), d.Moving) {
		d.Moving = 0
	}
}

// candidate picks a server for one more copy of a group: in another failure
// domain than those beside it if there is one, and then the one with fewest groups.
func (tx *txn) candidate(g *wire.Group, beside []uint32) (uint32, bool) {
	c, index := &tx.cluster, tx.cluster.placement()
	taken := slices.Concat(g.Holders(), g.Leavers)
	free := slices.DeleteFunc(slices.Clone(index.spread), func(s *ioServer) bool {
		return slices.Contains(taken, s.record.Id) || !c.up(s.record.Id, tx.now)
	})
	if len(free) == 0 {
		return 0, false
	}
	drawbacks := func(s *ioServer) (n int) {
		if s.nearlyFull() {
			n += len(beside) + 1
		}
		return n + c.neighbours(s.record.Id, beside)
	}
	return slices.MinFunc(free, func(a, b *ioServer) int {
		return cmp.Or(drawbacks(a)-drawbacks(b), index.load[a.record.Id]-index.load[b.record.Id])
	}).record.Id, true
}

// neighbours counts the others that are in a server's failure domain.
func (c *cluster) neighbours(id uint32, others []uint32) (n int) {
	for _, other := range others {
		if other != id && c.servers[other].record.Domain == c.servers[id].record.Domain {
			n++
		}
	}
	return n
}

// member takes a primary's word that another server has caught up, or has not
// taken a write.
func (s *Server) member(ctx context.Context, req *wire.MemberRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		g := s.cluster.groups[req.Group]
		if g == nil || g.Epoch != req.Epoch {
			return wire.Failf(wire.CodeStaleMap, "group %d is past epoch %d", req.Group, req.Epoch)
		}
		changed := tx.redraft(g, func(d draft) {
			switch joining := g.Joiner(req.Server) != nil; {
			case joining && req.CaughtUp:
				d.remove(req.Server)
				d.Members = append(d.Members, req.Server)
			case !req.CaughtUp && (joining || slices.Contains(d.Members[1:], req.Server) && d.deposed(req.Server)):
				if joining && s.cluster.servers[req.Server].nearlyFull() {
					d.dismiss(req.Server) // it can't catch up, and another server may have room
				} else {
					d.setAbsent(req.Server)
				}
				g.backOff(tx.now, s.cluster.beatHold())
			}
		})
		if !changed {
			return wire.Failf(wire.CodeUnavailable, "I/O server %d can't change its place in group %d yet", req.Server, req.Group)
		}
		tx.publishMap()
		return nil
	})
}

func (g *group) backOff(now time.Time, first time.Duration) {
	const longest = 6 // doublings
	if now.Sub(g.rejoinAt) > first<<longest {
		g.drops = 0
	}
	g.rejoinAt, g.drops = now.Add(first<<min(g.drops, longest)), g.drops+1
}

// supervise ends silent sessions, and steers the groups.
func (s *Server) supervise(ctx context.Context) error {
	return s.run(ctx, 0, func(tx *txn) error {
		// Nobody could be heard while this server itself stood still.
		if gap := tx.now.Sub(s.supervisedAt); gap > s.cluster.beatHold()+tick && !s.supervisedAt.IsZero() {
			excuse := func(heardAt *time.Time) {
				if heardAt.Before(tx.now.Add(-gap)) {
					*heardAt = heardAt.Add(gap)
				} else {
					*heardAt = tx.now
				}
			}
			for _, session := range s.sessions {
				excuse(&session.heardAt)
			}
			for _, server := range s.cluster.servers {
				excuse(&server.heardAt)
			}
		}
		s.supervisedAt = tx.now
		tx.expireSessions()
		tx.evictStubborn()
		s.leaseShare = s.leases.Share(s.leaseBudget)
		tx.steer()
		return nil
	})
}
