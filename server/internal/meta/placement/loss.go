package placement

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// noteLoss records that acknowledged writes since that sequence may be gone.
func (e edit) noteLoss(since uint64) {
	if e.Audit != nil {
		since = min(since, e.Audit.Since)
	}
	e.Losses, e.Audit = e.Losses+1, &wire.Audit{Since: since}
	e.beginTerm()
}

// EndAudit records that a group's files have been examined, unless it has had more losses than that since.
func (c *Cluster) EndAudit(id uint32, losses uint64) {
	if g := c.Group(id); g.GetAudit() != nil && g.Losses == losses && g.Salvager == 0 {
		// No request is affected, so the epoch stays.
		g = proto.CloneOf(g)
		g.Audit = nil
		c.putGroup(g)
	}
}

// losePower is the fate of a server that has lost its unsynced writes. A member can't
// be dropped at once: the power may have failed for all, and the others' disks may
// never come back.
func (e edit) losePower(id uint32) {
	if e.current(id) {
		e.unlist(id)
		e.Members, e.Shaken = append(e.Members, id), append(e.Shaken, id)
		e.reviewUnclean()
	}
}

// reviewUnclean drops the unclean members once one that has every write is up.
// If there is none left, the group goes on with what was synced.
func (e edit) reviewUnclean() {
	switch sound := e.Sound(); {
	case len(e.Shaken) == 0:
	case len(sound) == 0:
		since := e.cluster.state.Sequence
		for _, id := range e.Shaken {
			since = min(since, e.FormerOf(id).GetDurable())
			e.dropFormer(id)
		}
		e.Shaken = nil
		e.noteLoss(since)
	case slices.ContainsFunc(sound, e.up):
		for _, id := range slices.Clone(e.Shaken) {
			e.setAbsent(id)
		}
	}
}

// outdate is the fate of a server whose copy is no better than has says, which is nil
// if the server has nothing that can be trusted.
func (e edit) outdate(id uint32, has *wire.Former) {
	last := slices.Equal(e.Members, []uint32{id})
	if e.current(id) && !last {
		e.setAbsent(id)
	}
	if recorded := e.FormerOf(id); recorded != nil && has != nil {
		has = &wire.Former{Server: id, Until: min(has.Until, recorded.Until), Durable: min(has.Durable, recorded.Durable)}
	} else if !e.current(id) {
		has = nil
	}
	if e.dropFormer(id); has != nil {
		e.setFormer(has)
	}
	if last || e.Salvager != 0 {
		e.beginSalvage(id)
	} else {
		e.reviewUnclean()
	}
}

// lose is the fate of a server whose disk is gone. If it has been replaced, it goes on with an empty one.
func (e edit) lose(id uint32, replaced bool) {
	switch {
	case slices.Equal(e.Members, []uint32{id}):
		e.dropFormer(id)
		if e.beginSalvage(id); slices.Equal(e.oldCopies(), []uint32{id}) {
			e.giveUp()
		}
	case replaced && !slices.Contains(e.Leavers, id):
		e.setAbsent(id)
		e.dropFormer(id)
		e.reviewUnclean()
	default:
		e.forget(id)
		e.reviewUnclean()
	}
	if e.Salvager != 0 {
		e.beginSalvage(id)
	}
}

// beginSalvage stops the group, whose only member is not to be trusted. That one stays
// listed, because the first release takes a group without members for an empty one.
func (e edit) beginSalvage(first uint32) {
	e.Salvager, e.Shaken, e.Moving = cmp.Or(e.Salvager, first), nil, 0
	for _, id := range slices.Concat(e.Holders()[1:], e.Leavers) {
		if !slices.Contains(e.Absent, id) {
			e.setAbsent(id)
		}
	}
	// A salvage that is under way may have judged by what has stopped being true.
	e.beginTerm()
	e.chooseSalvager()
}

// oldCopies returns the servers that a salvage can choose from.
func (e edit) oldCopies() []uint32 {
	return slices.DeleteFunc(e.Holders(), func(id uint32) bool { return e.cluster.servers[id].Removed() })
}

// chooseSalvager picks the copy that was current for longest, which has all that the
// others have. It is waited for, since going on with another would give up files that it has.
func (e edit) chooseSalvager() {
	copies := e.oldCopies()
	if len(copies) == 0 {
		e.giveUp()
		return
	}
	preference := func(id uint32) (n int) {
		if e.up(id) {
			n += 2
		}
		if id == e.Salvager {
			n++
		}
		return n
	}
	e.Salvager = slices.MaxFunc(copies, func(a, b uint32) int {
		x, y := e.FormerOf(a), e.FormerOf(b)
		return cmp.Or(cmp.Compare(x.GetUntil(), y.GetUntil()), cmp.Compare(x.GetDurable(), y.GetDurable()), preference(a)-preference(b))
	})
}

// giveUp ends a salvage that has no copy to go on with.
func (e edit) giveUp() {
	e.Members, e.Former, e.Salvager = e.oldCopies(), nil, 0
	e.noteLoss(0)
}

// endSalvage makes the salvager the only member. The other copies are healed from it.
func (e edit) endSalvage() {
	if old := e.Primary(); e.cluster.servers[old].Removed() {
		e.forget(old)
	} else {
		e.setAbsent(old)
	}
	e.admit(e.Salvager)
	e.Salvager = 0
	// Even a file that missed no write may lack an object, if the copy was on its way out.
	e.noteLoss(0)
}

// A Loss is what would become of a group that lost its last current copy.
type Loss struct {
	Group uint32
	// Salvager has the best old copy, or is 0 if there is none.
	Salvager uint32
	// Former says which files that copy has whole. It is nil if that is not known of any.
	Former *wire.Former
}

// IfLost returns the groups that would have no current copy without a server.
func (c *Cluster) IfLost(server uint32, now time.Time) (losses []Loss) {
	for _, g := range c.Groups() {
		if g.Salvager != server && (g.Salvager != 0 || !slices.Equal(g.Members, []uint32{server})) {
			continue
		}
		loss := Loss{Group: g.Id}
		others := slices.DeleteFunc(slices.Concat(g.Holders(), g.Leavers), func(id uint32) bool { return id == server || c.servers[id].Removed() })
		if len(others) > 0 {
			e := edit{&wire.Group{Absent: others, Former: g.Former}, c, now}
			e.chooseSalvager()
			loss.Salvager, loss.Former = e.Salvager, g.FormerOf(e.Salvager)
		}
		losses = append(losses, loss)
	}
	return losses
}
