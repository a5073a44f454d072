package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server"
)

// A node is a machine with one server, which starts again whenever no fault holds it down.
type node struct {
	w          *world
	name, addr string
	rand       *rand.Rand
	disk       *disktest.Disk
	space      disk.Space
	// boots and mounts count the starts of the machine, and the mounts of its disk.
	boots, mounts int
	// unmounted means that the folder's path leads to an empty folder on another disk.
	unmounted    bool
	full, frozen int // faults that last
	unreadable   string
	// These are the server's flags.
	healAfter time.Duration
	replace   uint32
	restore   string
	pool      layout.Pool
	// groupsPerHome is lower than on a real cluster, where the map would take most of the time.
	groupsPerHome int

	holds   int
	process *process // nil while none runs
	// clean means that the last process was stopped, and not killed.
	clean bool
	// claims has a share for each fault on the node. One that must be alone takes them all.
	claims *semaphore.Weighted
	// swapping is set while a fault means to give the node another folder.
	swapping bool
}

const allClaims = 1 << 10

// A process is one run of a server. Killed, it goes on for a moment with a disk and a
// plug that nobody else sees, since goroutines can't be stopped from outside.
type process struct {
	*plug
	node      *node
	drive     *drive
	stop      context.CancelFunc
	startedAt time.Time // zero until it serves
	done      chan struct{}
}

func (w *world) newNode(name string, r *rand.Rand) *node {
	n := &node{w: w, name: name, addr: name + addrSuffix, rand: r, claims: semaphore.NewWeighted(allClaims)}
	// Servers that differ in free space give a rebalance something to do.
	n.space = disk.Space{Device: name, Total: 1 << 30, Free: 1<<29 + r.Uint64N(1<<18)}
	n.space.Available = n.space.Free
	if name == "meta" {
		// The size keeps Pebble's buffers small. What is available stays large, so that there is room for delegations.
		n.space.Total, n.space.Free = 16<<20, 16<<20
	}
	n.disk = disktest.New(r.Uint64())
	w.spawn(&w.running, n.supervise)
	return n
}

func (n *node) supervise() {
	for w := n.w; w.sleep(200 * time.Millisecond); {
		if n.holds > 0 || n.process != nil {
			continue
		}
		w.copies.survey() // the map is about to change
		if n.holds == 0 && w.ctx.Err() == nil {
			n.launch()
		}
	}
}

func (n *node) launch() {
	w := n.w
	p := &process{plug: w.net.plug(n.name, between(n.rand, 100*time.Microsecond, 2*time.Millisecond)), node: n, drive: newDrive(n.disk, w.copies.overhear), done: make(chan struct{})}
	ctx, stop := context.WithCancel(context.Background())
	p.stop, n.process, n.clean, n.unmounted = stop, p, false, false
	n.applyFaults()
	w.spawn(&w.running, func() {
		defer close(p.done)
		err := p.run(machine.With(ctx, p))
		if n.process != p {
			return
		}
		if err != nil && ctx.Err() == nil {
			w.logf("%s exits: %v", n.name, err)
			n.followAdvice(err)
			w.sleep(time.Second)
		}
		if p.pull(false); n.process == p {
			n.process, n.clean = nil, err == nil
		}
	})
}

var replaceAdvice = regexp.MustCompile(`or give --replace (\d+) if`)

// followAdvice does as an admin would when a new server has been given an id, and was
// too full to store it.
func (n *node) followAdvice(refusal error) {
	if found := replaceAdvice.FindStringSubmatch(refusal.Error()); found != nil && !n.swapping {
		id, _ := strconv.ParseUint(found[1], 10, 32)
		n.replace = uint32(id)
	}
}

func (p *process) run(ctx context.Context) (err error) {
	n, w := p.node, p.node.w
	var s *server.Server
	log, restore := w.trace.log(n.name), n.restore
	if n.name == "meta" {
		c := server.MetaConfig{Dir: "/srv", Listen: n.addr, KeyFile: w.keyFile(), SessionTimeout: sessionTimeout, HealAfter: n.healAfter, Restore: restore, Log: log}
		w.unlocked(func() { s, err = server.StartMeta(machine.WithGroupsPerHome(ctx, n.groupsPerHome), c) })
	} else {
		c := server.IOConfig{
			Dir: "/srv", Listen: n.addr, Advertise: n.addr, Meta: w.meta.addr, KeyFile: w.keyFile(), FailureDomain: n.name, Pool: n.pool, Replace: layout.ServerID(n.replace), Log: log,
		}
		w.unlocked(func() { s, err = server.StartIO(ctx, c) })
	}
	if err != nil {
		return err
	}
	if p.startedAt = time.Now(); n.process == p {
		n.replace, n.restore = 0, ""
	}
	w.unlocked(func() {
		select {
		case err = <-s.Failed():
			_ = s.Close() // it has failed already
		case <-ctx.Done():
			err = s.Close()
		}
	})
	return err
}

// Volume completes machine.Machine.
func (p *process) Volume(string) (machine.Volume, error) {
	n := p.node
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	v := machine.Volume{Disk: p.drive, Boot: fmt.Sprint(n.name, "-boot", n.boots), Mount: fmt.Sprint("mount", n.mounts)}
	if n.unmounted {
		v.Disk, v.Mount = disktest.New(0), "root"
	}
	return v, nil
}

func (n *node) serving() bool { return n.process != nil && !n.process.startedAt.IsZero() }

// id returns the server's id as its folder has it, or 0.
func (n *node) id() uint32 {
	var label struct{ Server uint32 }
	if text, err := disk.ReadFile(n.disk, "pfs.json"); err == nil {
		_ = json.Unmarshal(text, &label) // the server wrote it
	}
	return label.Server
}

// applyFaults passes the faults that last on to the disk and the process.
func (n *node) applyFaults() {
	faults := diskFaults{space: n.space, frozen: n.frozen > 0, unreadable: n.unreadable}
	if n.disk.FillIn(-1); n.full > 0 {
		faults.space.Free, faults.space.Available = 0, 0
		if n.name == "meta" {
			faults.space.Available = n.space.Total / 50 // its store stops short of the end
		} else {
			n.disk.FillIn(0)
		}
	}
	if n.process != nil {
		n.process.drive.set(faults)
	}
}

// hold keeps the server from starting until release is called.
func (n *node) hold() (release func()) {
	n.holds++
	return func() { n.holds-- }
}

// stop ends the server as SIGTERM does, and waits for it.
func (n *node) stop() {
	if p := n.process; p != nil {
		p.stop()
		n.w.unlocked(func() { <-p.done })
	}
}

func (n *node) kill() { n.end(false) }

func (n *node) end(powerCut bool) {
	if p := n.process; p != nil {
		p.pull(powerCut)
		n.disk, n.process = n.disk.Clone(), nil
		p.drive.set(diskFaults{space: n.space})
		p.stop()
	}
}

// forget has the disk lose what was not synced. keep is the chance that a sector has arrived.
func (n *node) forget(keep float64) {
	n.w.copies.forgot(n)
	n.disk.PowerCut(keep)
	n.mounts++
}

// midWrite calls do between two of the server's next changes to its disk, or soon if it makes none.
func (n *node) midWrite(r *rand.Rand, do func()) {
	w, done := n.w, false
	once := func() {
		if !done {
			done = true
			do()
		}
	}
	if changes := r.IntN(16) - 3; changes > 0 && n.process != nil {
		n.process.drive.setTrap(changes, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			once()
		})
		w.within(time.Second, func() bool { return done })
	}
	once()
}
