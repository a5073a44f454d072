package sim

import (
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// isLayerFile matches the data and the sums of an object whose index is 4096 or more.
var isLayerFile = regexp.MustCompile(`^objects/.*\.\d{4,}`).MatchString

func (s *snapRun) breakConnections(w *world, r *rand.Rand) bool {
	host := pick(r, pick(r, s.programs...).name, pick(r, w.nodes()...).name)
	pick(r, w.nodes()...).midWrite(r, func() {
		w.logf("%s's connections break", host)
		w.net.reset(host)
	})
	return true
}

// cutPowerMidSave waits until a server changes a layer. That server loses power a few changes later, alone or with all others.
func (s *snapRun) cutPowerMidSave(w *world, r *rand.Rand) bool {
	defer w.claim(1, w.servers...)()
	keep, later, all, done := pick(r, 0, 0.3, 0.8), r.IntN(12), r.IntN(2) == 0, false
	var restore []func()
	for _, n := range w.servers {
		if n.process == nil {
			continue
		}
		n.process.drive.setTrapOn(isLayerFile, later, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, each := range w.servers {
				if !done && (all || each == n) {
					w.logf("%s loses power while blocks are being saved", each.name)
					restore = append(restore, each.hold())
					each.end(true)
					each.forget(keep)
					each.boots++
				}
			}
			done = true
		})
	}
	struck := w.within(3*time.Second, func() bool { return done })
	done = true
	for _, release := range restore {
		w.sleep(outage(r) / time.Duration(len(restore)))
		release()
	}
	if struck {
		w.counts["power cuts while blocks were being saved"]++
	}
	return struck
}

func fillIODisk(w *world, r *rand.Rand) bool {
	n := pick(r, w.servers...)
	return w.lasting(r, n, "full", &n.full)
}

// drainOne replaces a server by an empty one.
func (s *snapRun) drainOne(w *world, r *rand.Rand) bool {
	s.awaitCalm()
	defer s.awaitCalm()
	return drain(w, r)
}

// loseDisk strikes when every file has all its copies.
func (s *snapRun) loseDisk(w *world, r *rand.Rand) bool {
	s.awaitCalm()
	defer s.awaitCalm()
	return w.swapFolder(r, func(n *node, id uint32) bool {
		defer n.hold()()
		w.logf("%s, which is server %d, loses its disk", n.name, id)
		n.wipe()
		w.removeLost(id)
		return true
	})
}

// check has fsck or a scrub look at the cluster while it changes. Unless writes may have been lost, all is sound.
func (s *snapRun) check(w *world, r *rand.Rand) bool {
	s.awaitCalm()
	problems, err := w.fsck(&wire.FsckRequest{Scrub: r.IntN(2) == 0, Repair: true})
	for _, p := range problems {
		if !s.losesWrites || p.Kind != wire.ProblemKind_PROBLEM_KIND_LOST && p.Kind != wire.ProblemKind_PROBLEM_KIND_MISSING {
			w.violation(nil, "fsck finds {%v}", p)
		}
	}
	return err == nil
}
