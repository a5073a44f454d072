package meta

import (
	"slices"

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
