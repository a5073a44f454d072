package placement

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// An edit is the next state of a group, while it is being worked out.
type edit struct {
	*wire.Group
	cluster *Cluster
	now     time.Time
}

// edit stores what change makes of a group, in a new epoch, and reports whether that is anything new.
func (c *Cluster) edit(id uint32, now time.Time, change func(edit)) bool {
	old := c.groups[id].Group
	e := edit{proto.CloneOf(old), c, now}
	e.Epoch++
	change(e)
	if e.Epoch--; proto.Equal(e.Group, old) {
		return false
	}
	if e.Epoch++; e.Primary() != old.Primary() {
		e.beginTerm()
	}
	c.putGroup(e.Group)
	return true
}

// editAll edits each group in which a server has any part.
func (c *Cluster) editAll(server uint32, now time.Time, change func(edit)) {
	for _, g := range c.Groups() {
		if slices.Contains(g.Holders(), server) || slices.Contains(g.Leavers, server) {
			c.edit(g.Id, now, change)
		}
	}
}

// beginTerm has the primary compare the copies anew. Until the other members have
// heard of it, none of them counts as deposed.
func (e edit) beginTerm() { e.PrimarySince = e.cluster.state.MapVersion + 1 }

func without(ids []uint32, id uint32) []uint32 {
	return slices.DeleteFunc(ids, func(other uint32) bool { return other == id })
}

// unlist takes a server out of every list. If it was a member, it has had every write so far.
func (e edit) unlist(id uint32) {
	// An unclean member's record says more. Any other is left from before the first release took it back.
	if e.current(id) && (e.FormerOf(id) == nil || !slices.Contains(e.Shaken, id)) {
		e.setFormer(currentNow(e.cluster, id))
	}
	e.Members, e.Absent, e.Leavers = without(e.Members, id), without(e.Absent, id), without(e.Leavers, id)
	e.Shaken = without(e.Shaken, id)
	e.Joiners = slices.DeleteFunc(e.Joiners, func(j *wire.Joiner) bool { return j.Server == id })
}

// currentNow describes a copy that stops taking writes at the next commit.
func currentNow(c *Cluster, id uint32) *wire.Former {
	return &wire.Former{Server: id, Until: c.state.Sequence + 1, Durable: c.servers[id].folder.Durable}
}

func (e edit) setFormer(f *wire.Former) {
	e.dropFormer(f.Server)
	e.Former = append(e.Former, f)
}

func (e edit) dropFormer(id uint32) {
	e.Former = slices.DeleteFunc(e.Former, func(f *wire.Former) bool { return f.Server == id })
}

// forget takes out a server that has no copy any more.
func (e edit) forget(id uint32) {
	e.unlist(id)
	e.dropFormer(id)
}

// admit makes a server a member.
func (e edit) admit(id uint32) {
	e.forget(id)
	e.Members = append(e.Members, id)
}

func (e edit) join(id uint32) {
	e.unlist(id)
	e.Joiners = append(e.Joiners, &wire.Joiner{Server: id, Since: e.Epoch})
}

func (e edit) setAbsent(id uint32) {
	e.unlist(id)
	e.Absent = append(e.Absent, id)
}

func (e edit) dismiss(id uint32) {
	e.unlist(id)
	e.Leavers = append(e.Leavers, id)
}

func (e edit) promote(id uint32) { e.Members = slices.Insert(without(e.Members, id), 0, id) }

// current reports whether a server is a member, and that means anything.
func (e edit) current(id uint32) bool { return e.Salvager == 0 && slices.Contains(e.Members, id) }

func (e edit) up(id uint32) bool { return e.cluster.servers[id].Up(e.now) }

// deposed reports whether a member is sure not to act as the primary any more.
func (e edit) deposed(id uint32) bool {
	s := e.cluster.servers[id]
	return id != e.Primary() && s.mapVersion >= e.PrimarySince || s.Gone(e.now)
}

// wanted reports whether a server should go on holding a copy.
func (e edit) wanted(id uint32) bool {
	return e.cluster.servers[id].Active() && id != e.Moving && !e.overdue(id)
}

// overdue reports whether a server has been away for so long that others should take its place.
func (e edit) overdue(id uint32) bool {
	c, s := e.cluster, e.cluster.servers[id]
	silent := s.Gone(e.now) && e.now.Sub(s.heardAt) > c.healAfter
	isolated := e.isolated(id) && !e.current(id) && c.Network.isolatedFor(id, e.now) > c.healAfter
	return !c.state.Maintenance && (silent || isolated)
}

func (e edit) onlyWanted(ids []uint32) []uint32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id uint32) bool { return !e.wanted(id) })
}
