package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A kind is a fault, a command or a mistake.
type kind struct {
	name   string
	weight int
	// inject returns once it has undone what can be undone. It reports whether it found anything to do.
	inject func(*world, *rand.Rand) bool
}

var allKinds = []kind{
	{"kill", 6, killServer},
	{"stop", 5, stopServer},
	{"power", 5, cutPower},
	{"blackout", 4, cutAllPower},
	{"drop", 4, dropDisk},
	{"freeze", 3, freezeDisk},
	{"full", 3, fillDisk},
	{"reset", 5, resetConnections},
	{"partition", 6, partition},
	{"firewall", 6, firewall},
	{"delay", 3, delay},
	{"client", 3, killClient},
	{"meta", 5, restartMeta},
	{"headers", 3, garbleHeaders},
	{"block", 3, garbleBlock},
	{"eio", 2, failReads},
	{"delete", 2, deleteObject},
	{"lose", 3, loseAndRemove},
	{"replace", 2, loseAndReplace},
	{"drain", 2, drain},
	{"rebalance", 2, rebalance},
	{"pool", 4, swapPools},
	{"scrub", 2, scrub},
	{"fsck", 2, fsck},
	{"maintenance", 1, maintenance},
	{"restore", 1, backUpAndRestore},
	{"old-meta", 1, setBackMeta},
	{"old-folder", 3, setBackFolder},
	{"twin", 1, startTwin},
	{"unmount", 1, unmountAndDrain},
}

func chooseKinds(only, without string) ([]kind, error) {
	split := func(list string) []string { return strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) }
	var names []string
	for _, k := range allKinds {
		names = append(names, k.name)
	}
	for _, name := range split(only + "," + without) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("%q is no kind of fault; choose from %s", name, strings.Join(names, ", "))
		}
	}
	kinds := slices.DeleteFunc(slices.Clone(allKinds), func(k kind) bool {
		return only != "" && !slices.Contains(split(only), k.name) || slices.Contains(split(without), k.name)
	})
	if len(kinds) == 0 {
		return nil, fmt.Errorf("no kind of fault is left; choose from %s", strings.Join(names, ", "))
	}
	return kinds, nil
}

func drawKind(r *rand.Rand, kinds []kind) kind {
	var urn []kind
	for _, k := range kinds {
		urn = append(urn, slices.Repeat([]kind{k}, k.weight)...)
	}
	return pick(r, urn...)
}

// outage draws a time that is as likely to be too short for a failover as long enough.
func outage(r *rand.Rand) time.Duration {
	return between(r, 0, pick(r, time.Second, 2*sessionTimeout, 4*sessionTimeout))
}

func (w *world) nodes() []*node { return append([]*node{w.meta}, w.servers...) }

// claim waits until no fault needs the nodes to itself, or with allClaims until no other is on them.
func (w *world) claim(share int64, nodes ...*node) (release func()) {
	// One order for all rules out a deadlock.
	nodes = slices.DeleteFunc(w.nodes(), func(n *node) bool { return !slices.Contains(nodes, n) })
	w.unlocked(func() {
		nodes = slices.DeleteFunc(nodes, func(n *node) bool { return n.claims.Acquire(w.ctx, share) != nil })
	})
	return func() {
		for _, n := range nodes {
			n.claims.Release(share)
		}
	}
}

// halt ends a server, cleanly or not, and holds it down until release is called.
func (w *world) halt(r *rand.Rand, n *node, cleanly bool) (release func()) {
	release = n.hold()
	if cleanly {
		w.logf("%s is stopped", n.name)
		n.stop()
		return release
	}
	n.midWrite(r, func() {
		w.logf("%s is killed", n.name)
		n.kill()
	})
	return release
}

func (w *world) takeDown(r *rand.Rand, n *node, cleanly bool) bool {
	defer w.claim(1, n)()
	defer w.halt(r, n, cleanly)()
	d := outage(r)
	if w.sleep(d) && d > 2*sessionTimeout && n != w.meta {
		w.checkReportedDown(n)
	}
	return true
}

func killServer(w *world, r *rand.Rand) bool { return w.takeDown(r, pick(r, w.servers...), false) }
func stopServer(w *world, r *rand.Rand) bool { return w.takeDown(r, pick(r, w.servers...), true) }

func restartMeta(w *world, r *rand.Rand) bool {
	if r.IntN(3) == 0 {
		return w.powerOff(r, w.meta)
	}
	return w.takeDown(r, w.meta, r.IntN(2) == 0)
}

func cutPower(w *world, r *rand.Rand) bool { return w.powerOff(r, pick(r, w.servers...)) }

func cutAllPower(w *world, r *rand.Rand) bool { return w.powerOff(r, pick(r, w.servers, w.nodes())...) }

// powerOff cuts the power of nodes at one moment, and gives it back to each at another.
func (w *world) powerOff(r *rand.Rand, nodes ...*node) bool {
	defer w.claim(1, nodes...)()
	keep := pick(r, 0, 0.3, 0.8)
	var restore []func()
	pick(r, nodes...).midWrite(r, func() {
		for _, n := range nodes {
			w.logf("%s loses power", n.name)
			release, heal := n.hold(), w.net.partition(n.name, "")
			restore = append(restore, func() { release(); heal() })
			n.end(true)
			n.forget(keep)
			n.boots++
		}
	})
	for _, i := range r.Perm(len(nodes)) {
		w.sleep(outage(r) / time.Duration(len(nodes)))
		restore[i]()
	}
	return true
}

// dropDisk fails every call to a disk, and mounts it again in the same boot. Half the time it waits
// for a disk with a write that its writer has yet to sync, since few have one at a given moment.
func dropDisk(w *world, r *rand.Rand) bool {
	n, keep, aimed := pick(r, w.servers...), pick(r, 0, 0.3), r.IntN(2) == 0
	if aimed && w.within(3*time.Second, func() bool { return w.awaitingSync() != nil }) {
		n = w.awaitingSync()
	}
	defer w.claim(1, n)()
	defer n.hold()()
	drop := func() {
		w.logf("%s's disk drops", n.name)
		if n.process != nil {
			n.process.drive.set(diskFaults{dropped: true})
			n.process.startedAt, n.disk = time.Time{}, n.disk.Clone()
		}
		n.forget(keep)
	}
	if aimed {
		drop()
	} else {
		n.midWrite(r, drop)
	}
	w.sleep(between(r, 0, pick(r, 100*time.Millisecond, sessionTimeout)))
	// The server may have answered from its caches meanwhile.
	n.kill()
	w.copies.forgot(n)
	return true
}

// awaitingSync returns the primary of a recent write that is flushed, unsynced and in a file that is still open, or nil.
func (w *world) awaitingSync() *node {
	for _, f := range w.liveFiles() {
		for _, c := range f.content {
			if c.data == nil || !c.flushed || c.synced || !c.firm() || time.Since(c.began) > time.Second || !slices.Contains(f.handles, c.by) || !f.hasObjects() {
				continue
			}
			g := w.copies.groups[f.inode.Groups[f.placeOf(c.lo).object]]
			for _, n := range w.servers {
				if g != nil && n.serving() && n.id() == g.Primary() {
					return n
				}
			}
		}
	}
	return nil
}

func (w *world) lasting(r *rand.Rand, n *node, what string, count *int) bool {
	defer w.claim(1, n)()
	w.logf("%s's disk is %s", n.name, what)
	*count++
	n.applyFaults()
	w.sleep(outage(r))
	w.logf("%s's disk is no longer %s", n.name, what)
	*count--
	n.applyFaults()
	return true
}

func freezeDisk(w *world, r *rand.Rand) bool {
	n := pick(r, w.servers...)
	return w.lasting(r, n, "frozen", &n.frozen)
}

func fillDisk(w *world, r *rand.Rand) bool {
	n := pick(r, w.nodes()...)
	defer w.copies.hadNoRoom(n)
	return w.lasting(r, n, "full", &n.full)
}

// drawHost returns the name of a client or a server, and the node of a server.
func (w *world) drawHost(r *rand.Rand) (string, *node) {
	if r.IntN(3) == 0 {
		return pick(r, w.clients...).name, nil
	}
	n := pick(r, w.nodes()...)
	return n.name, n
}

func resetConnections(w *world, r *rand.Rand) bool {
	host, n := w.drawHost(r)
	defer w.claim(1, n)()
	// What a server is writing has been sent to it, and is not answered yet.
	pick(r, w.nodes()...).midWrite(r, func() {
		w.logf("%s's connections break", host)
		w.net.reset(host)
	})
	return true
}

// partition cuts a host off from all others, or from one in one direction or both.
func partition(w *world, r *rand.Rand) bool {
	a, n := w.drawHost(r)
	b, other := w.drawHost(r)
	if n == nil {
		if aimed := w.aimAtLog(r); aimed != nil {
			a, b, other = aimed.name, w.meta.name, w.meta
		}
	}
	defer w.claim(1, n, other)()
	if a == b || r.IntN(3) == 0 {
		b = ""
	} else if r.IntN(3) > 0 {
		defer w.net.partition(b, a)()
	}
	w.logf("%s is cut off from %q", a, b)
	defer w.net.partition(a, b)()
	w.sleep(outage(r))
	w.logf("%s reaches %q again", a, b)
	return true
}

// firewall keeps a client, a server or everyone from connecting to an I/O server, which can still connect to them.
func firewall(w *world, r *rand.Rand) bool {
	from, n := w.drawHost(r)
	to := pick(r, w.servers...)
	defer w.claim(1, n, to)()
	if n == to || r.IntN(5) == 0 {
		from = ""
	}
	stop := rule{from, to.name, r.IntN(2) == 0}
	w.logf("a firewall has the rule %+v", stop)
	defer w.net.firewall(stop)()
	w.sleep(outage(r) + outage(r))
	w.logf("the rule %+v is lifted", stop)
	return true
}

func delay(w *world, r *rand.Rand) bool {
	host, n := w.drawHost(r)
	defer w.claim(1, n)()
	by := between(r, 0, pick(r, 50*time.Millisecond, time.Second))
	w.logf("%s's messages take %v longer", host, by)
	w.net.delay(host, by)
	w.sleep(outage(r))
	w.logf("%s's messages are on time again", host)
	w.net.delay(host, -by)
	return true
}

func killClient(w *world, r *rand.Rand) bool {
	c := pick(r, w.clients...)
	kill := func() {
		w.logf("%s is killed", c.name)
		c.kill()
	}
	if aimed := w.aimAtLog(r); aimed != nil {
		c = aimed
		kill()
	} else {
		pick(r, w.nodes()...).midWrite(r, kill)
	}
	return true
}
