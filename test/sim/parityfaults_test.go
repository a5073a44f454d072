package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestParityAmidFaults(t *testing.T) {
	if *faultsFlag > 0 || *onlyFlag+*withoutFlag != "" {
		t.Skip("these flags choose among the faults of TestSimulation")
	}
	runSeeds(t, 4*time.Second/time.Duration(runtime.GOMAXPROCS(0)), func(w *world) {
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(w.seed, 8))
		scheme := pick(r, twoPlusOne, layout.Parity{Data: 3, Redundant: 1}, layout.Parity{Data: 2, Redundant: 2}, fourPlusTwo)
		s := newParitySite(w, scheme, scheme.Objects()+1, pick(r, 8*time.Second, never))
		defer s.close()
		// A write that only some copies had could go with a power cut, whatever becomes of parity.
		l := layout.Layout{StripeSize: 16 << 10, Copies: scheme.Copies(), MinCopies: 2}
		s.put("/d/a", l, 200<<10)
		s.put("/d/b", l, 333_333)
		s.put("/d/c", l, 1<<20, 0, 80<<10, 700<<10, 50<<10)
		if scheme.Data == 2 && r.IntN(3) == 0 {
			s.putRows("/d/rows", l, 10) // some of which are read back while others are being copied
		}
		files := s.names()
		for _, name := range files {
			s.convert(name)
		}
		if r.IntN(2) == 0 {
			s.takeSnapshot()
		}
		for round := 0; round < 2 && w.ctx.Err() == nil; round++ {
			s.amid(fork(r), files, s.migrate, s.outages, true)
			s.amid(fork(r), files, s.migrate, s.losses, false)
		}
		s.wantClean(&wire.FsckRequest{Repair: true}) // a step that outlasts its conversion leaves a stray object
		s.removeAll()
	})
}

// amid has programs convert, read and write the files for as long as some faults last. A read may fail only if mayFail is set.
// Then the cluster must become whole, and every file must be as it was written, without any M of the servers.
func (s *paritySite) amid(r *rand.Rand, files []string, convert func(*rand.Rand, string), faults func(*rand.Rand), mayFail bool) {
	var workers sync.WaitGroup
	working := true
	for _, name := range files {
		converter, user := fork(r), fork(r)
		s.spawn(&workers, func() {
			for s.sleep(between(converter, 0, 2*time.Second)) && working {
				convert(converter, name)
			}
		})
		s.spawn(&workers, func() {
			for s.sleep(between(user, 0, 2*time.Second)) && working {
				s.use(user, name, mayFail)
			}
		})
	}
	faults(r)
	working = false
	s.unlocked(workers.Wait)
	s.awaitWhole()
	s.require("a scrub to find nothing that it can't repair", func() bool {
		problems, err := s.fsck(&wire.FsckRequest{Scrub: true, Repair: true})
		return err == nil && len(problems) == 0
	})
	s.awaitWhole()
	var down []*node
	for _, i := range r.Perm(len(s.servers))[:s.scheme.Redundant] {
		down = append(down, s.servers[i])
	}
	s.readWithout(pick(r, s.root, s.user), down...)
	s.awaitWhole()
}

// migrate may fail, since the file is then as it was.
func (s *paritySite) migrate(r *rand.Rand, name string) {
	p, what, changed := pick(r, s.root, s.user), pick(r, "parity", "parity", "copies"), false
	if p.call("migrate "+name+" to "+what, func(ctx context.Context) (err error) {
		if what == "copies" {
			// A file that has copies already has this many, so the client copies nothing itself.
			changed, err = p.Migrate(ctx, name, layout.Layout{Copies: s.scheme.Copies()})
			return err
		}
		result, err := p.MigrateToParity(ctx, name, s.scheme, layout.Layout{})
		changed = result.Changed
		return err
	}) == nil && changed {
		s.counts["conversions to "+what]++
	}
}

// use reads a file or writes to it. A write is repeated until it has been synced, so the model needs no doubts.
func (s *paritySite) use(r *rand.Rand, name string, mayFail bool) {
	p, want := pick(r, s.root, s.user), s.content[name]
	if r.IntN(2) == 0 {
		// While only as many servers are harmed as the file survives, not even an error is excused.
		if err := p.call("compare "+name, func(ctx context.Context) error { return compare(ctx, p, name, want) }); !mayFail || !errors.Is(err, syscall.EIO) {
			s.want(err == nil, "a read of %s fails: %v", name, err)
		}
		return
	}
	off, data := r.IntN(len(want)/blockSize)*blockSize, gen.Bytes(r.Uint64(), blockSize)
	s.require("a write to "+name, func() bool { return s.overwrite(p, name, off, data) == nil })
	s.noteWrite(name, off, data)
	s.counts["writes"]++
}

// outages are faults that take no synced byte from any disk, so there may be any number of them.
func (s *paritySite) outages(r *rand.Rand) {
	halt := func(w *world, r *rand.Rand) bool {
		n := pick(r, w.servers...)
		defer w.claim(1, n)()
		defer w.halt(r, n, r.IntN(2) == 0)()
		return w.sleep(outage(r))
	}
	reset := func(w *world, r *rand.Rand) bool {
		n := pick(r, w.servers...)
		pick(r, w.servers...).midWrite(r, func() { w.net.reset(n.name) })
		return true
	}
	var draining bool
	drainOne := func(w *world, r *rand.Rand) bool {
		if draining {
			return false
		}
		draining = true
		return drain(w, r)
	}
	var faults sync.WaitGroup
	for range 2 + r.IntN(6) {
		inject, r := pick(r, halt, halt, reset, cutPower, cutPower, cutAllPower, restartMeta, freezeDisk, drainOne, rebalance, scrub), fork(r)
		s.spawn(&faults, func() {
			if s.sleep(between(r, 0, 8*time.Second)) && inject(s.world, r) {
				s.counts["outages"]++
			}
		})
	}
	s.unlocked(faults.Wait)
}

// losses harms the disks of as many servers as every file stands to survive, if it can while they are being written.
func (s *paritySite) losses(r *rand.Rand) {
	var faults sync.WaitGroup
	for _, i := range r.Perm(len(s.servers))[:s.scheme.Redundant] {
		n, r := s.servers[i], fork(r)
		s.spawn(&faults, func() {
			s.sleep(between(r, 0, 4*time.Second))
			s.counts["disks harmed"]++
			if id := n.id(); r.IntN(2) == 0 {
				release := n.hold()
				n.midWrite(r, n.wipe)
				s.logf("%s, which was server %d, has lost its disk", n.name, id)
				if s.sleep(outage(r)); r.IntN(2) == 0 {
					n.replace = id
				} else {
					s.removeLost(id)
				}
				release()
				return
			}
			if r.IntN(2) == 0 {
				s.ruinObjects(r, n)
				return
			}
			n.midWrite(r, func() {
				for _, name := range objectsOn(n) {
					if overwrite(r, n.disk, name, r.Int64N(12)*blockSize, blockSize) {
						s.logf("%s: %s has a bad block", n.name, name)
					}
				}
			})
		})
	}
	s.unlocked(faults.Wait)
	s.sleep(4 * time.Second)
}

// ruinObjects stops a server, and garbles the headers of its objects or removes their files.
func (s *paritySite) ruinObjects(r *rand.Rand, n *node) {
	defer s.halt(r, n, true)()
	var err error
	for _, name := range objectsOn(n) {
		suffixes := pick(r, nil, []string{""}, []string{".sums"}, []string{"", ".sums"})
		s.logf("%s: %s loses %q, or else its header", n.name, name, suffixes)
		if suffixes == nil {
			overwrite(r, n.disk, name+".sums", 0, 64)
		}
		for _, suffix := range suffixes {
			if failure := n.disk.Remove(name + suffix); !errors.Is(failure, os.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	err = errors.Join(err, n.disk.SyncAll())
	s.want(err == nil, "%s's objects can't be ruined: %v", n.name, err)
}
