package placement

import (
	"flag"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

var depth = flag.Int("depth", 3, "how many events the model goes through in every order")

// An event reports whether it could happen.
type event struct {
	name string
	// destroys is set for those that may take bytes from a disk by themselves.
	destroys bool
	happen   func(*world) bool
}

func allEvents() []event {
	events := []event{
		{"write and sync file 0", false, func(w *world) bool { return w.write(0, true) }},
		{"write file 0", false, func(w *world) bool { return w.write(0, false) }},
		{"write and sync file 1", false, func(w *world) bool { return w.write(1, true) }},
		{"heal", false, func(w *world) bool { return w.heal(files) }},
		{"heal in part", false, func(w *world) bool { return w.heal(1) }},
		{"salvage", false, (*world).salvage},
		{"leave", false, (*world).leave},
		{"silent servers time out", false, func(w *world) bool { w.pass(timeout); return true }},
		{"silent servers are overdue", false, func(w *world) bool { w.pass(2 * w.healAfter); return true }},
		{"restart the metadata server", false, func(w *world) bool { w.restartMeta(); return true }},
	}
	for _, id := range ids {
		add := func(name string, destroys bool, can func(*world, *node) bool, happen func(*world, *node)) {
			events = append(events, event{fmt.Sprint(name, " ", id), destroys, func(w *world) bool {
				if w.Server(id).Removed() || !can(w, &w.nodes[id]) {
					return false
				}
				happen(w, &w.nodes[id])
				return true
			}})
		}
		running, nothing := func(_ *world, n *node) bool { return n.running() }, func(*world, *node) {}
		add("stop", false, running, func(w *world, _ *node) { w.stop(id) })
		add("kill", false, running, func(_ *world, n *node) { n.instance = 0 })
		add("cut power to", true, running, func(w *world, _ *node) { w.cutPower(id) })
		add("start", false, func(w *world, n *node) bool { return !n.running() && !n.diskLost && w.start(id, 0) }, nothing)
		add("cut off", false, func(_ *world, n *node) bool { return n.connected() }, func(_ *world, n *node) { n.cutOff = true })
		add("reconnect", false, func(_ *world, n *node) bool { return n.running() && n.cutOff }, func(w *world, _ *node) { w.reconnect(id) })
		add("isolate", false, func(w *world, n *node) bool { return n.connected() && !w.Network.Isolated(id, w.now) }, func(w *world, _ *node) {
			known := w.Network.known[id]
			known.isolatedAt, known.isolatedUntil = w.now, w.now.Add(5*timeout)
			w.Network.known[id] = known
		})
		add("change the pool of", false, func(w *world, n *node) bool { return w.pooled && n.connected() && w.changePool(id) }, nothing)
		add("lose the disk of", true, func(_ *world, n *node) bool { return !n.diskLost }, func(w *world, _ *node) { w.loseDisk(id) })
		add("replace", false, func(w *world, n *node) bool { return n.diskLost && w.start(id, id) }, func(_ *world, n *node) { n.diskLost = false })
		add("remove --lost", true, func(w *world, _ *node) bool { return w.remove(id, true) }, nothing)
		add("remove", false, func(w *world, n *node) bool { return n.connected() && n.keepsNothing() && w.remove(id, false) }, nothing)
		add("drain", false, func(w *world, _ *node) bool {
			return w.Admin().Drain(&wire.DrainRequest{Server: id, FewerCopies: true}) == nil
		}, nothing)
		add("copy the folder of", false, func(w *world, n *node) bool { return !n.diskLost && !w.hasSnapshot() }, func(_ *world, n *node) { n.snapshot = new(n.disk) })
		// A copy that has all that the server ever reported can't be told from the original.
		add("roll back", true, func(w *world, n *node) bool {
			return n.snapshot != nil && n.snapshot.progress < w.Server(id).folder.Progress
		},
			func(w *world, n *node) {
				n.disk, n.snapshot, n.instance = *n.snapshot, nil, 0
				for f := range files {
					n.disk.objects[f].proven = n.disk.objects[f].proven && w.group().FormerOf(id).Covers(w.files[f].written, false) ||
						n.disk.objects[f].proven && slices.Contains(w.group().Members, id)
				}
			})
	}
	return events
}

func (n *node) keepsNothing() bool {
	return !slices.ContainsFunc(n.disk.objects[:], func(o object) bool { return o.quarantine != 0 })
}

func (w *world) hasSnapshot() bool {
	return slices.ContainsFunc(w.nodes[:], func(n node) bool { return n.snapshot != nil })
}

// holds reports whether any disk has the latest version of a file, and whether one is known to.
func (w *world) holds(f int) (somewhere, proven bool) {
	for _, id := range ids {
		o, latest := w.nodes[id].disk.objects[f], w.files[f].latest
		somewhere = somewhere || o.version == latest || o.quarantine&(1<<latest) != 0
		proven = proven || o.version == latest && o.proven
	}
	return somewhere, proven
}

// apply makes an event happen, and checks the promises that hold at every moment.
func (w *world) apply(e event) bool {
	before := *w
	losses := w.group().Losses
	if !e.happen(w) {
		return false
	}
	w.settle()
	g := w.group()
	for f := range w.files {
		file := &w.files[f]
		if held, _ := before.holds(f); held && !e.destroys && file.latest == file.synced {
			if held, _ = w.holds(f); !held {
				w.failf("the last copy of file %d was destroyed", f)
			}
		}
		if g.Losses > losses && slices.ContainsFunc(g.Members, func(id uint32) bool { return w.nodes[id].disk.objects[f].interrupted }) {
			file.floor = file.synced
		}
		for _, id := range ids {
			if version, ok := w.read(id, f); ok && version > 0 && version < file.floor {
				w.failf("server %d serves version %d of file %d, which is at %d", id, version, f, file.floor)
			}
		}
	}
	if g.Losses > losses && g.Audit == nil {
		w.failf("a loss is not audited")
	}
	return true
}

// read returns what a server would give to a client that has the same map as it.
func (w *world) read(id uint32, f int) (version int, served bool) {
	n := &w.nodes[id]
	g := n.view
	// A group with one copy has no lease, but a client that has heard of a later write has a later map.
	alone := g != nil && len(g.Members)+len(g.Joiners) == 1 && n.disk.sequence > w.files[f].written
	return n.disk.objects[f].version, n.running() && g != nil && g.Primary() == id && g.Salvager == 0 && (alone || w.now.Before(n.leaseUntil))
}

// checkRecovery does what an admin would, and checks that each file which a disk has proof of reads.
func (w *world) checkRecovery() {
	var proven [files]bool
	for f := range files {
		_, proven[f] = w.holds(f)
	}
	do := func(happen func(*world) bool) bool { return w.apply(event{happen: happen}) }
	for _, id := range ids {
		if n := &w.nodes[id]; n.running() && n.cutOff {
			do(func(w *world) bool { w.reconnect(id); return true })
		} else if !n.running() && !n.diskLost {
			do(func(w *world) bool { return w.start(id, 0) })
		}
	}
	do(func(w *world) bool { w.pass(10 * timeout); return true })
	for _, id := range ids {
		do(func(w *world) bool { return w.nodes[id].diskLost && w.remove(id, true) })
	}
	for do((*world).salvage) || do(func(w *world) bool { return w.heal(files) }) || do((*world).leave) {
	}
	g := w.group()
	for f, file := range w.files {
		if version, served := w.read(g.Primary(), f); proven[f] && file.latest == file.synced && (!served || version != file.latest) {
			w.failf("after recovery file %d reads as version %d (served: %v), though a disk had version %d: %v", f, version, served, file.latest, g)
		}
	}
	want := min(int(g.Copies), len(w.places()))
	if within := slices.DeleteFunc(w.places(), func(id uint32) bool { return !slices.Contains(g.Members, id) }); len(within) < want {
		w.failf("after recovery the group has fewer than %d members in its pool: %v", want, g)
	}
	outside := slices.ContainsFunc(g.Holders(), func(id uint32) bool { return w.Server(id).Pool != "" })
	if pools := w.Pools(w.now); outside != (pools[0].Stranded == 1) {
		w.failf("after recovery status says %v of the group %v", pools, g)
	}
}

// fingerprint is equal for worlds that differ only in how far their counters and clocks have got.
func (w *world) fingerprint(seed maphash.Seed) uint64 {
	var b []byte
	var sequences []uint64
	number := func(numbers ...int) {
		for _, n := range numbers {
			b = append(b, byte(n))
		}
	}
	flags := func(set ...bool) {
		for _, f := range set {
			b = append(b, map[bool]byte{true: 1}[f])
		}
	}
	group := func(g *wire.Group) {
		if flags(g == nil); g == nil {
			return
		}
		for _, list := range [][]uint32{g.Members, g.Holders(), g.Leavers, g.Shaken, g.Absent, {g.Home, g.Moving, g.Salvager}} {
			for _, id := range list {
				number(int(id))
			}
			number(-1)
		}
		flags(g.Epoch == w.group().Epoch)
		for _, id := range ids {
			sequences = append(sequences, g.FormerOf(id).GetUntil(), g.FormerOf(id).GetDurable())
		}
	}
	folder := func(d *folder, s *Server) {
		for _, o := range d.objects {
			number(o.version, o.synced, int(o.quarantine), int(o.quarantine>>8))
			flags(o.interrupted, o.proven)
		}
		flags(d.stopped, d.restarts == s.Restarts, d.progress < s.folder.Progress, d.progress == s.folder.Progress)
		if sequences = append(sequences, d.sequence, d.durable); len(d.known.GetGroups()) > 0 {
			group(d.known.Groups[0])
		}
	}
	group(w.group())
	flags(w.now.After(w.groups[1].rejoinAt), w.Folders.Confirmed(w.now))
	for _, id := range ids {
		n, s := &w.nodes[id], w.Server(id)
		if folder(&n.disk, s); n.snapshot != nil {
			folder(n.snapshot, s)
		}
		number(int(s.Role), int(min(w.now.Sub(s.heardAt), 2*w.healAfter)/time.Second))
		flags(n.pool == "", s.Pool == "", s.PoolInherited, n.running(), n.cutOff, n.diskLost, n.snapshot != nil, s.left, s.registered, w.Network.Isolated(id, w.now), s.mapVersion >= w.group().PrimarySince, w.now.Before(n.leaseUntil))
		sequences = append(sequences, s.folder.Durable)
	}
	for _, f := range w.files {
		number(f.latest, f.synced, f.floor)
	}
	// A sequence matters only by the files that were last written before it.
	for _, sequence := range sequences {
		flags(w.files[0].written < sequence, w.files[1].written < sequence)
	}
	return maphash.Bytes(seed, b)
}

// A history is a world, with the events that led to it.
type history struct {
	*world
	trace []string
}

// explore goes through every order of that many events.
func explore(t *testing.T, from history, depth int) {
	events, seed := allEvents(), maphash.MakeSeed()
	// seen has, for each state, how many further events have been tried from it.
	seen := map[uint64]int{}
	var visit func(history, int)
	visit = func(h history, left int) {
		key := h.fingerprint(seed)
		tried, known := seen[key]
		if !known && h.broken == "" {
			recovered := h.clone()
			recovered.checkRecovery()
			h.broken = recovered.broken
		}
		if h.broken != "" {
			t.Fatalf("%s\nafter: %s", h.broken, strings.Join(h.trace, ", "))
		}
		if known && tried >= left {
			return
		}
		if seen[key] = left; left == 0 {
			return
		}
		for _, e := range events {
			if next := h.clone(); next.apply(e) {
				visit(history{next, append(slices.Clip(h.trace), e.name)}, left-1)
			}
		}
	}
	visit(from, depth)
	t.Logf("%d states within %d events", len(seen), depth)
}

// Each order of events begins in a sound cluster, or in one that is already in trouble.
func TestEveryOrderOfEvents(t *testing.T) {
	events := allEvents()
	for name, c := range map[string]struct {
		copies uint32
		after  []string
	}{
		"one copy":                {1, nil},
		"two copies":              {2, nil},
		"three copies":            {3, nil},
		"one copy and its backup": {1, []string{"stop 1", "copy the folder of 1", "start 1", "write and sync file 0"}},
		"one copy on the move":    {1, []string{"drain 1", "heal in part"}},
		"a copy has missed":       {2, []string{"copy the folder of 1", "stop 2", "write and sync file 0"}},
		"two have missed":         {3, []string{"stop 3", "write and sync file 0", "stop 2", "write and sync file 1"}},
		"copied while joining":    {2, []string{"stop 2", "write and sync file 0", "start 2", "copy the folder of 2", "heal"}},
		"replaced":                {2, []string{"stop 2", "write and sync file 0", "lose the disk of 1", "silent servers time out", "replace 1"}},
		"unsynced":                {2, []string{"write file 0", "cut power to 2"}},
		"salvaging":               {3, []string{"stop 3", "write and sync file 0", "stop 2", "lose the disk of 1", "silent servers time out", "remove --lost 1"}},
		"one copy changes pools":  {1, []string{"change the pool of 1"}},
		"nowhere to go":           {2, []string{"change the pool of 3", "change the pool of 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(c.copies)
			w.pooled = slices.ContainsFunc(c.after, func(step string) bool { return strings.Contains(step, "pool") })
			for _, step := range c.after {
				if !w.apply(events[slices.IndexFunc(events, func(e event) bool { return e.name == step })]) {
					t.Fatalf("%q can't happen", step)
				}
			}
			explore(t, history{w, c.after}, *depth)
		})
	}
}
