package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// syncLag is how long before it loses power, or is copied while it runs, a server must
// have taken a write for that to be provable afterwards.
const syncLag = 10 * time.Second

type serverSet uint64

func setOf(ids ...uint32) (s serverSet) {
	for _, id := range ids {
		s |= 1 << id
	}
	return s
}

// copies works out which bytes the faults have put beyond reach. It takes the cluster's
// word for where copies are, and never for whether they are good or lost.
type copies struct {
	w      *world
	groups map[uint32]*wire.Group
	// version is that of the map which the groups are from.
	version uint64
	// current says when each server was last seen to have every write of each group.
	current map[uint32]map[uint32]time.Time
	// losses has the folders that are lost or set back, until the cluster has been told.
	losses []*loss
}

// A loss takes a server's copies of all files, but for those that it had before a moment.
type loss struct {
	server  uint32
	applied map[*file]uint64 // to the objects of that name
}

// A place is a block of a file, or if block is negative a whole object.
type place struct {
	object int
	block  int64
}

// A harm is the end of one copy of a place. spared has the servers with a good copy then.
type harm struct {
	place
	spared serverSet
}

func (c *copies) init(w *world) {
	c.w, c.current = w, map[uint32]map[uint32]time.Time{}
	w.spawn(&w.running, func() {
		for w.sleep(500 * time.Millisecond) {
			c.survey()
		}
	})
}

// survey takes in the cluster's map, if it can be had.
func (c *copies) survey() {
	if !c.w.meta.serving() {
		return
	}
	began := time.Now()
	m, err := ask(c.w, wire.GetMap, &wire.Empty{})
	if err != nil {
		return
	}
	c.take(m)
	for _, n := range c.w.servers {
		if n.serving() && n.process.startedAt.Before(began) {
			c.noteCurrent(n.id(), began)
		}
	}
	c.assess()
}

// overhear takes in a map that an I/O server has got, since a state of a group may last
// for only a moment. The caller does not hold the world's mutex.
func (c *copies) overhear(encoded []byte) {
	m := new(wire.ClusterMap)
	if err := proto.Unmarshal(encoded, m); err != nil {
		panic(err)
	}
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	if c.take(m) {
		c.assess()
	}
}

// take reports whether the map is newer than the last.
func (c *copies) take(m *wire.ClusterMap) bool {
	if m.Version <= c.version {
		return false
	}
	old := c.groups
	c.groups, c.version = map[uint32]*wire.Group{}, m.Version
	for _, g := range m.Groups {
		c.groups[g.Id] = g
		// A copy that is no longer wanted repairs no other. At best it goes to the quarantine.
		for _, id := range g.Leavers {
			delete(c.current[id], g.Id)
		}
	}
	for _, f := range c.w.liveFiles() {
		c.w.observe(f)
		for _, id := range f.inode.GetGroups() {
			if g := c.groups[id]; old[id].GetEpoch() != g.GetEpoch() || old[id].GetSalvager() != g.GetSalvager() {
				f.logf("is in group {%v}", g)
			}
		}
	}
	c.w.forgetMovedCopies()
	return true
}

func (c *copies) noteCurrent(server uint32, now time.Time) {
	if c.current[server] == nil {
		c.current[server] = map[uint32]time.Time{}
	}
	for id, g := range c.groups {
		if g.Salvager == 0 && slices.Contains(g.Members, server) && !slices.Contains(g.Shaken, server) {
			c.current[server][id] = now
		}
	}
}

func members(g *wire.Group) serverSet {
	if g == nil || g.Salvager != 0 {
		return 0
	}
	return setOf(g.Members...)
}

// witnesses returns the servers that were current at some time after the file's last write.
func (c *copies) witnesses(f *file, group uint32) (s serverSet) {
	for server, current := range c.current {
		since := f.quietSince
		if f.interrupted&setOf(server) != 0 {
			since = since.Add(syncLag)
		}
		if !f.quietSince.IsZero() && current[group].After(since) {
			s |= setOf(server)
		}
	}
	return s
}

// provable returns the servers whose copy can be known to have missed no write to the file.
func (c *copies) provable(f *file, group uint32) serverSet {
	return members(c.groups[group]) | c.witnesses(f, group)
}

// assess marks what has been lost so far.
func (c *copies) assess() {
	for _, f := range c.w.liveFiles() {
		c.w.observe(f)
		for _, l := range c.losses {
			c.apply(l, f)
		}
		for _, h := range f.harms {
			good := c.provable(f, f.inode.Groups[h.object])
			for _, other := range f.harms {
				if other.object == h.object && (other.block < 0 || other.block == h.block) {
					good &= other.spared
				}
			}
			if good == 0 && !f.gone[h.place] {
				f.gone[h.place] = true
				f.logf("has no provable copy of %+v", h.place)
			}
		}
		for _, ch := range f.content {
			if ch.forgotten != 0 && !ch.synced && !ch.exposed && c.exposes(f, ch) {
				ch.exposed, ch.torn = true, true
				f.logf("may have lost its unsynced %v", ch)
			}
		}
	}
}

func (c *copies) exposes(f *file, ch *change) bool {
	if !f.hasObjects() {
		return false
	}
	for at := ch.from / blockSize * blockSize; at < min(max(ch.hi, ch.size), 2*maxSize); at += blockSize {
		if members(c.groups[f.inode.Groups[f.placeOf(at).object]])&^ch.forgotten == 0 {
			return true
		}
	}
	return false
}

// forget notes that a server may have lost the file's unsynced changes.
func (f *file) forget(server uint32) {
	for _, ch := range f.content {
		if !ch.synced && f.hasObjects() {
			ch.forgotten |= setOf(server)
			f.interrupted |= setOf(server)
		}
	}
}

// hadNoRoom notes that a server's disk has been full. A write that failed there may have
// reached other copies, and then its own has lost bytes until it has been repaired.
func (c *copies) hadNoRoom(n *node) {
	for _, f := range c.w.liveFiles() {
		for _, ch := range f.content {
			if !ch.failed || !f.hasObjects() || ch.began.Before(c.w.scrubbedAt) {
				continue
			}
			for at := ch.from / blockSize * blockSize; at < min(ch.hi, 2*maxSize); at += blockSize {
				c.harm(f, n.id(), f.placeOf(at))
			}
		}
	}
}

// forgot notes that a node's disk is about to lose what is not synced.
func (c *copies) forgot(n *node) {
	server := n.id()
	if server == 0 || n.clean {
		return
	}
	c.current[server] = backdated(c.current[server], syncLag)
	for _, f := range c.w.liveFiles() {
		c.w.observe(f)
		f.forget(server)
		f.unclean = true
	}
	c.assess()
}

func backdated(current map[uint32]time.Time, by time.Duration) map[uint32]time.Time {
	earlier := map[uint32]time.Time{}
	for group, at := range current {
		earlier[group] = at.Add(-by)
	}
	return earlier
}

// harm notes that a server's copy of a place is no good any more.
func (c *copies) harm(f *file, server uint32, p place) {
	group := f.inode.Groups[p.object]
	var holders serverSet
	if g := c.groups[group]; g != nil {
		if holders = setOf(g.Holders()...); holders&setOf(server) == 0 {
			return
		}
	}
	f.forget(server)
	if h := (harm{p, c.provable(f, group) & holders &^ setOf(server)}); !slices.Contains(f.harms, h) {
		f.harms = append(f.harms, h)
	}
}

// lose notes that a server's folder is left with only what it had at the given times.
// Until told is called, that goes for new files too.
func (c *copies) lose(server uint32, current map[uint32]time.Time) (told func()) {
	l := &loss{server: server, applied: map[*file]uint64{}}
	c.current[server], c.losses = current, append(c.losses, l)
	for _, f := range c.w.liveFiles() {
		f.older = slices.DeleteFunc(f.older, func(old olderCopy) bool { return old.server == server })
	}
	c.assess()
	return func() {
		c.assess()
		c.losses = slices.DeleteFunc(c.losses, func(other *loss) bool { return other == l })
	}
}

func (c *copies) apply(l *loss, f *file) {
	// Where a migration has put its copy is not known yet.
	if f.untraced = f.untraced || f.migrating; !f.hasObjects() {
		return
	}
	// A file that was spared is harmed after all if it is written meanwhile.
	for object, group := range f.inode.Groups {
		if c.witnesses(f, group)&setOf(l.server) == 0 && l.applied[f] != f.inode.ObjectIno() {
			c.harm(f, l.server, place{object, -1})
		}
	}
	if f.quietSince.IsZero() {
		l.applied[f] = f.inode.ObjectIno()
	}
}

// hasObjects allows for a writer that has moved an inline file's content, and not said so yet.
func (f *file) hasObjects() bool {
	return len(f.inode.GetGroups()) > 0 && (!f.inode.Inline || f.inode.Writing != wire.Writing_WRITING_NONE)
}

func (f *file) stripes() striping.Map {
	m, err := striping.New(f.inode.Layout.Value())
	if err != nil {
		panic(err)
	}
	return m
}

func (f *file) placeOf(off int64) place {
	object, _, _ := f.stripes().Locate(off)
	return place{object, off / blockSize}
}

// isGone reports whether no copy of the byte at off may be left.
func (f *file) isGone(off int64) bool {
	if f.untraced || len(f.gone) == 0 {
		return f.untraced
	}
	p := f.placeOf(off)
	return f.gone[p] || f.gone[place{p.object, -1}]
}

// grownSize returns how long the file may have become by losing objects. One that was
// being written is replaced by at least a block of lost bytes, since its end is not known.
func (f *file) grownSize() (size int64) {
	for object := range f.inode.GetGroups() {
		if f.untraced || f.gone[place{object, -1}] {
			size = max(size, f.stripes().FileSize(object, blockSize))
		}
	}
	return size
}

// objectName returns the name of an object's data file below objects or quarantine.
func (f *file) objectName(object int) string {
	return fmt.Sprintf("%d/%x.%d", f.inode.Groups[object], f.inode.ObjectIno(), object)
}

// describe is for the report of a violation.
func (c *copies) describe(f *file) string {
	if f == nil {
		return ""
	}
	lines := []string{fmt.Sprintf("%s is {%v}, with harms %+v", f.label, f.inode, f.harms)}
	for _, group := range f.inode.GetGroups() {
		lines = append(lines, fmt.Sprintf("group {%v} is provable on servers %b", c.groups[group], c.provable(f, group)))
	}
	return strings.Join(lines, "\n")
}
