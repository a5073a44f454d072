package meta

import (
	"slices"

	"go.uber.org/zap"
)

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
