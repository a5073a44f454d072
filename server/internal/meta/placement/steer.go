package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// Steer takes every group a step towards what it should be.
func (c *Cluster) Steer(now time.Time) {
	if !c.Folders.Confirmed(now) {
		return
	}
	for _, g := range c.Groups() {
		if !settled(c, g, now) {
			c.edit(g.Id, now, func(e edit) { e.step(now.After(c.groups[g.Id].rejoinAt)) })
		}
	}
}

// settled spares the usual group an edit.
func settled(c *Cluster, g *wire.Group, now time.Time) bool {
	return len(g.Members) == int(g.Copies) && len(g.Joiners)+len(g.Absent)+len(g.Shaken) == 0 && g.Moving == 0 && g.Primary() == g.Home &&
		!c.arranged().crowdedInSet(g) &&
		!slices.ContainsFunc(g.Members, func(id uint32) bool {
			s, own := c.servers[id], c.arranged().pools.of(g)
			return !s.Active() || !own.has(s) || s.Gone(now) || c.Network.Isolated(id, now) || own.domains.mayImprove(id, g.Members)
		})
}

func (e edit) step(mayRejoin bool) {
	switch {
	case e.Salvager != 0:
		e.chooseSalvager()
		return
	case len(e.Members) == 0:
		// Its data was given up.
		if id, ok := e.candidate(nil); ok {
			e.Members, e.Home = []uint32{id}, id
		}
		return
	case e.replaceOverdue():
		return
	}
	e.reviewUnclean()
	if primary := e.Primary(); e.dropGone() && e.Primary() == primary && e.up(primary) {
		if e.dropIsolated(); e.Primary() != primary {
			return
		}
		if mayRejoin {
			e.bringBack()
			e.spread()
			e.recruit()
		}
		e.trim()
	}
}

// dropGone lets the group go on without the servers that are gone, if a member
// is left to do so.
func (e edit) dropGone() (serving bool) {
	if !slices.ContainsFunc(e.Sound(), e.up) {
		return false
	}
	for _, id := range e.Holders() {
		if !slices.Contains(e.Absent, id) && e.cluster.servers[id].Gone(e.now) {
			e.setAbsent(id)
		}
	}
	return true
}

// target returns how many members the group can have.
func (e edit) target() int {
	return max(1, min(int(e.Copies), e.cluster.arranged().pools.places(e.Group)))
}

// atRest reports whether the group has all the members that it can have, and no other copy.
func (e edit) atRest() bool {
	return e.Moving == 0 && len(e.onlyWanted(e.Members)) == e.target() && len(e.Holders()) == e.target()
}

// spread moves a copy off a host or out of a failure domain that has another, if it now can.
func (e edit) spread() {
	if !e.atRest() {
		return
	} else if e.Set != nil {
		e.spreadInSet()
		return
	}
	for _, from := range slices.Backward(e.Members) {
		c, others := e.cluster, without(slices.Clone(e.Members), from)
		to, ok := c.picker().roomyCandidate(e.Group, others, e.now)
		if !ok {
			continue
		}
		d := c.arranged().pools.of(e.Group).domains
		now, then := d.exposureOf(from, others), d.exposureOf(to, others)
		if then.host < now.host || then.compare(now) < 0 && !d.surplusOf(e.Copies).filled(c.servers[to], 0) {
			e.tryMove(from, to)
			return
		}
	}
}

// move begins to replace a member.
func (e edit) move(from, to uint32) {
	e.join(to)
	if e.Moving = from; e.Home == from {
		e.Home = to
	}
}

// recruit takes back the absent, and finds servers for the copies that are missing.
func (e edit) recruit() {
	for _, id := range slices.Clone(e.Absent) {
		if e.reachable(id) && (e.owesCopy(id) || e.wanted(id) && len(e.onlyWanted(e.Members)) < e.target()) {
			e.join(id)
		}
	}
	if staying := e.onlyWanted(e.Holders()); len(staying) < e.target() {
		if id, ok := e.candidate(staying); ok {
			e.join(id)
		} else {
			e.Moving = 0 // there is nowhere to move to
		}
	}
}

// trim gives up the copies that are not needed once there are enough that are,
// and hands the lead to the group's home.
func (e edit) trim() {
	keep := e.onlyWanted(e.Members)
	if len(keep) == 0 {
		return
	}
	if !slices.Contains(e.onlyWanted(e.Holders()), e.Home) {
		e.Home = keep[len(keep)-1]
	}
	if e.Home != e.Primary() && slices.Contains(keep, e.Home) && e.reachable(e.Home) {
		e.promote(e.Home)
		return
	}
	if len(keep) < e.target() {
		return
	}
	keep = keep[:e.target()]
	for _, id := range e.Holders() {
		if !slices.Contains(keep, id) && !e.owesCopy(id) && (!slices.Contains(e.Members, id) || e.deposed(id)) {
			if e.current(id) && !e.cluster.servers[id].Active() {
				// A drain copies the objects that it finds. Only the files can say which there should be.
				e.Audit = &wire.Audit{Precaution: e.Audit == nil || e.Audit.Precaution}
			}
			e.dismiss(id)
		}
	}
	if !slices.Contains(e.Holders(), e.Moving) {
		e.Moving = 0
	}
}

// candidate picks a server for one more copy of the group, which is to lie beside those.
func (e edit) candidate(beside []uint32) (uint32, bool) {
	return e.cluster.picker().candidate(e.Group, beside, e.now)
}
