package placement

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	timeout = 10 * time.Second
	files   = 2
	// unreadable is the version of an object that gives EIO.
	unreadable = -1
)

// A world is a real Cluster with one group, and models of three I/O servers and two
// files. Each write gives a file its next version.
type world struct {
	*Cluster
	now       time.Time
	nodes     [4]node // by id
	files     [files]file
	instances uint64
	broken    string // the first promise that was
	// pooled lets servers change pools. The group is of the default one.
	pooled bool
}

type file struct {
	// A read must give at least floor. That is latest, unless a power cut has taken unsynced writes.
	latest, synced, floor int
	written               uint64
}

// A node is an I/O server's machine.
type node struct {
	disk       folder
	snapshot   *folder
	instance   uint64 // 0 while no process runs
	cutOff     bool   // from the metadata server
	diskLost   bool
	pool       string
	view       *wire.Group
	version    uint64
	leaseUntil time.Time
}

type folder struct {
	id                          string
	objects                     [files]object
	known                       *wire.ClusterMap
	progress, sequence, durable uint64
	stopped                     bool
	restarts                    uint64
}

type object struct {
	version, synced int
	interrupted     bool
	// proven says that the copy had this version as a member, and has had no mishap since.
	proven bool
	// quarantine has a bit for each version that is kept there.
	quarantine uint64
}

var ids = []uint32{1, 2, 3}

func newWorld(copies uint32) *world {
	w := &world{now: time.Unix(1e9, 0)}
	w.Cluster = New(Timing(timeout), time.Minute, State{MapVersion: 1, Sequence: 1, NextServer: 1, NextGroup: 2}, Records{}, w.now)
	for _, id := range ids {
		w.nodes[id].disk.id = fmt.Sprint(id)
		w.start(id, 0)
	}
	w.putGroup(&wire.Group{Id: 1, Epoch: 1, Copies: copies, Home: 1, Members: slices.Clone(ids[:copies])})
	w.settle()
	for f := range files {
		w.write(f, true)
	}
	w.settle()
	return w
}

func (w *world) clone() *world {
	next, c := *w, *w.Cluster
	c.servers, c.groups, c.index = maps.Clone(c.servers), maps.Clone(c.groups), nil
	for id, s := range c.servers {
		c.servers[id] = new(*s)
	}
	for id, g := range c.groups {
		c.groups[id] = new(*g)
	}
	c.Network.servers, c.Network.known, c.Folders.servers = c.servers, maps.Clone(c.Network.known), c.servers
	next.Cluster = &c
	return &next
}

func (w *world) group() *wire.Group { return w.Group(1) }

func (w *world) failf(format string, args ...any) {
	if w.broken == "" {
		w.broken = fmt.Sprintf(format, args...)
	}
}

func (n *node) running() bool { return n.instance != 0 }

func (n *node) connected() bool { return n.running() && !n.cutOff }

func (d *folder) history() *wire.History {
	return &wire.History{Progress: d.progress, Sequence: d.sequence, Durable: d.durable, Stopped: d.stopped}
}

// start registers a new process, as an I/O server does: first to be let in, then as ready.
func (w *world) start(id, replace uint32) bool {
	n := &w.nodes[id]
	w.instances++
	for _, ready := range []bool{false, true} {
		req := &wire.RegisterRequest{
			Server:  &wire.Server{Addr: fmt.Sprint("host", id, ":1"), Domain: fmt.Sprint(id), Folder: n.disk.id, Restarts: n.disk.restarts, Pool: n.pool},
			Replace: replace, Ready: ready, Started: ready, Known: n.disk.known, Instance: w.instances, History: n.disk.history(),
		}
		admitted, err := w.Register(req, w.now)
		if wire.CodeOf(err) == wire.CodeUnavailable {
			admitted, err = w.Register(req, w.now)
		}
		if w.Commit(); err != nil {
			return false
		}
		n.disk.progress, n.disk.stopped = admitted.Progress, false
	}
	n.instance, n.cutOff = w.instances, false
	n.disk.sync()
	w.hear(id)
	return true
}

func (d *folder) sync() {
	for f := range d.objects {
		d.objects[f].synced = d.objects[f].version
	}
	d.durable = d.sequence
}

func (w *world) beat(id uint32, req *wire.BeatRequest) {
	n := &w.nodes[id]
	req.Id, req.Folder, req.Instance, req.MapVersion, req.History = id, n.disk.id, n.instance, n.version, n.disk.history()
	if err := w.Heartbeat(req, w.now); err != nil {
		w.failf("the heartbeat of server %d was refused: %v", id, err)
	}
	w.Commit()
}

func (w *world) hear(id uint32) {
	n := &w.nodes[id]
	if w.ChangedSince(n.version) || n.disk.known == nil {
		n.disk.known = w.Map()
	}
	n.view, n.version, n.disk.sequence, n.leaseUntil = w.group(), w.state.MapVersion, w.state.Sequence, w.now.Add(w.Lease())
	if !slices.ContainsFunc(n.disk.objects[:], func(o object) bool { return o.version != o.synced }) {
		n.disk.durable = n.disk.sequence
	}
}

// settle lets heartbeats and steering run until nothing changes. It moves no data.
func (w *world) settle() {
	w.Commit()
	for range 20 {
		version := w.state.MapVersion
		for _, id := range ids {
			if w.nodes[id].connected() {
				w.hear(id)
				w.beat(id, &wire.BeatRequest{})
			}
		}
		before := w.group()
		w.Steer(w.now)
		w.checkSteps(before)
		if w.Commit(); w.state.MapVersion == version {
			return
		}
	}
	w.failf("the group never settles: %v", w.group())
}

// checkSteps checks that steering has kept to the pool, and has not taken a copy for the sake of it.
func (w *world) checkSteps(before *wire.Group) {
	g := w.group()
	if g == before {
		return
	}
	for _, id := range g.Holders() {
		if !slices.Contains(before.Holders(), id) && !slices.Contains(before.Leavers, id) && !slices.Contains(w.places(), id) {
			w.failf("server %d was given a copy from outside the pool: %v", id, g)
		}
	}
	for _, id := range g.Leavers {
		if slices.Contains(before.Members, id) && w.Server(id).Active() && len(g.Members) < int(g.Copies) {
			w.failf("server %d was told to give up a copy that is needed: %v", id, g)
		}
	}
}

// pass lets time go by, in which only the connected servers are heard.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.settle()
}

// serves reports whether a server follows the group as it is now.
func (w *world) serves(id uint32) bool {
	return id != 0 && w.nodes[id].running() && w.nodes[id].view.GetEpoch() == w.group().Epoch
}

func (w *world) led() bool {
	g := w.group()
	return g.Salvager == 0 && w.serves(g.Primary()) && w.nodes[g.Primary()].connected()
}

func (w *world) report(req *wire.MemberRequest) bool {
	req.Group, req.Epoch = 1, w.group().Epoch
	err := w.Report(req, w.now)
	w.settle()
	return err == nil
}

func followers(g *wire.Group) []uint32 { return g.Holders()[1 : len(g.Members)+len(g.Joiners)] }

// write has the primary drop the peers that it can't reach, and then write to all.
func (w *world) write(f int, sync bool) bool {
	for w.led() {
		g := w.group()
		if at := slices.IndexFunc(followers(g), func(id uint32) bool { return !w.serves(id) }); at >= 0 {
			if !w.report(&wire.MemberRequest{Server: followers(g)[at]}) {
				return false
			}
			continue
		}
		file := &w.files[f]
		file.latest++
		if file.floor, file.written = file.latest, w.state.Sequence; sync {
			file.synced = file.latest
		}
		for _, id := range append(followers(g), g.Primary()) {
			d := &w.nodes[id].disk
			o := &d.objects[f]
			d.progress++
			if o.version, o.proven = file.latest, slices.Contains(g.Members, id) && w.nodes[id].connected(); sync {
				o.synced = o.version
			}
		}
		w.Advance(0)
		return true
	}
	return false
}

// set gives an object other content. What it had goes to the quarantine, unless something readable takes its place.
func (o *object) set(version int) {
	if version <= 0 && o.version > 0 {
		o.quarantine |= 1 << o.version
	}
	o.version, o.synced, o.proven = version, version, o.proven && o.version == version
}

// heal makes the copies of the first few files equal. With all of them done, the joiners have caught up.
func (w *world) heal(count int) bool {
	g := w.group()
	if !w.led() || len(g.Joiners) == 0 || slices.ContainsFunc(followers(g), func(id uint32) bool { return !w.serves(id) }) {
		return false
	}
	for f := range count {
		source := w.nodes[g.Primary()].disk.objects[f].version
		for _, j := range g.Joiners {
			if o := w.nodes[j.Server].disk.objects[f]; source <= 0 && g.FormerOf(j.Server).Covers(w.files[f].written, o.interrupted) {
				source = o.version
			}
		}
		for _, id := range append(followers(g), g.Primary()) {
			w.nodes[id].disk.objects[f].set(source)
			w.nodes[id].disk.progress++
		}
	}
	if joiner := g.Joiners[0].Server; count == files && w.report(&wire.MemberRequest{Server: joiner, CaughtUp: true}) {
		for f := range files {
			w.nodes[joiner].disk.objects[f].proven = w.nodes[joiner].connected()
		}
	}
	return true
}

func (w *world) salvage() bool {
	g := w.group()
	if !w.serves(g.Salvager) || !w.nodes[g.Salvager].connected() {
		return false
	}
	d := &w.nodes[g.Salvager].disk
	for f := range d.objects {
		if o := &d.objects[f]; !g.FormerOf(g.Salvager).Covers(w.files[f].written, o.interrupted) {
			o.set(unreadable)
		}
	}
	d.progress++
	return w.report(&wire.MemberRequest{Server: g.Salvager, Salvaged: true})
}

// leave has a leaver give up its copy, as far as the primary has something to show for it.
func (w *world) leave() bool {
	g := w.group()
	at := slices.IndexFunc(g.Leavers, func(id uint32) bool { return w.nodes[id].connected() })
	if at < 0 || !w.led() {
		return false
	}
	d := &w.nodes[g.Leavers[at]].disk
	for f := range d.objects {
		d.objects[f].set(w.nodes[g.Primary()].disk.objects[f].version)
		d.objects[f] = object{quarantine: d.objects[f].quarantine}
	}
	d.progress++
	w.beat(g.Leavers[at], &wire.BeatRequest{Left: []uint32{1}})
	return true
}

func (w *world) stop(id uint32) {
	n := &w.nodes[id]
	if n.connected() {
		w.beat(id, &wire.BeatRequest{Leaving: true})
		w.Advance(0)
		n.disk.sequence = w.state.Sequence
	}
	n.disk.sync()
	n.instance, n.disk.progress, n.disk.stopped = 0, n.disk.progress+1, true
}

// changePool starts a server again, in the pool that it was not in.
func (w *world) changePool(id uint32) bool {
	n := &w.nodes[id]
	w.stop(id)
	w.settle()
	n.pool = map[string]string{"": "other"}[n.pool]
	return w.start(id, 0)
}

// places returns the active servers that are in the group's pool, or all if that has none left.
func (w *world) places() (list []uint32) {
	gone := !slices.ContainsFunc(w.Servers(), func(s *Server) bool { return s.Pool == "" && s.Active() })
	for _, s := range w.Servers() {
		if s.Active() && (gone || s.Pool == "") {
			list = append(list, s.Id)
		}
	}
	return list
}

func (w *world) cutPower(id uint32) {
	n := &w.nodes[id]
	n.instance = 0
	n.disk.restarts++
	for f := range n.disk.objects {
		if o := &n.disk.objects[f]; o.version != o.synced {
			o.version, o.interrupted, o.proven = o.synced, true, false
		}
	}
}

func (w *world) loseDisk(id uint32) {
	w.nodes[id] = node{diskLost: true, pool: w.nodes[id].pool, disk: folder{id: w.nodes[id].disk.id + "'"}}
}

func (w *world) remove(id uint32, lost bool) bool {
	if w.Admin().CheckRemoval(&wire.RemoveServerRequest{Server: id, Lost: lost}, w.now) != nil {
		return false
	}
	w.Admin().Remove(id, w.now)
	w.loseDisk(id)
	return true
}

// restartMeta starts another metadata server on what this one has stored.
func (w *world) restartMeta() {
	stored := Records{Servers: w.Map().Servers, Groups: w.Groups()}
	for _, s := range w.servers {
		stored.Folders = append(stored.Folders, s.folder)
	}
	w.Cluster = New(w.Timing, w.healAfter, w.state, stored, w.now)
	for _, id := range ids {
		if w.nodes[id].connected() {
			w.reconnect(id)
		}
	}
	w.now = w.now.Add(w.HeartbeatHold())
}

func (w *world) reconnect(id uint32) {
	n, s := &w.nodes[id], w.Server(id)
	req := &wire.RegisterRequest{Server: s.Server, Ready: true, Known: n.disk.known, Instance: n.instance, History: n.disk.history()}
	if admitted, err := w.Register(req, w.now); err != nil || admitted.Outdated {
		w.failf("server %d can't register again: %v, %v", id, admitted, err)
	}
	w.Commit()
	n.cutOff = false
}
