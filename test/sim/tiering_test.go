package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// The folder's rule keeps changing, so the files go back and forth between two pools while they are read and written.
func TestTieringAmidFaults(t *testing.T) {
	if *faultsFlag > 0 || *onlyFlag+*withoutFlag != "" {
		t.Skip("these flags choose among the faults of TestSimulation")
	}
	runSeeds(t, 2*time.Second/time.Duration(runtime.GOMAXPROCS(0)), func(w *world) {
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(w.seed, 9))
		s := newParitySite(w, twoPlusOne, 2*poolSize, never)
		defer s.close()
		for _, n := range s.servers[poolSize:] {
			start := s.halt(r, n, true)
			n.pool = simPools[1]
			start()
		}
		s.awaitWhole()
		l := layout.Layout{StripeSize: 16 << 10, Copies: 2, MinCopies: 2}
		s.put("/d/a", l, 200<<10)
		s.put("/d/b", l, 1<<20, 0, 80<<10, 700<<10, 50<<10)
		files, folder := s.names(), s.stat("/d").Ino
		setRule := func(pool layout.Pool, scheme layout.Parity, rate int64) error {
			return command(w, wire.SetTier, &wire.TierRule{
				Folder: folder, After: int64(100 * time.Millisecond), Pool: string(pool), Data: uint32(scheme.Data), Parity: uint32(scheme.Redundant), Rate: rate,
			})
		}
		// The low rate holds a move open, for a write or a fault to meet it. A rule that is refused changes nothing.
		changeRule := func(r *rand.Rand, _ string) {
			if r.IntN(2) == 0 {
				_ = setRule(pick(r, simPools...), pick(r, s.scheme, layout.Parity{}, layout.Parity{}), pick[int64](r, 200<<10, 1<<30))
			}
		}
		s.amid(fork(r), files, changeRule, s.outages, true)
		s.amid(fork(r), files, changeRule, s.losses, false)

		pool := pick(r, simPools...)
		s.require("the last rule to be set", func() bool { return setRule(pool, s.scheme, 1<<30) == nil })
		for _, name := range files {
			s.require(name+" to follow the last rule", func() bool {
				return s.placement(name).Parity == s.scheme && !slices.ContainsFunc(s.holders(name), func(n *node) bool { return cmp.Or(n.pool, layout.DefaultPool) != pool })
			})
		}
		s.readAll(s.user)
		if tiers, err := ask(w, wire.ListTiers, &wire.Empty{}); err == nil {
			s.counts["files moved by rules"] += int(tiers.List[0].Rule.MovedFiles)
		}
		s.wantClean(&wire.FsckRequest{Repair: true}) // a step that outlasts its conversion leaves a stray object
		s.removeAll()
	})
}

// The rate is for all of a rule's files together. Small ones reach it only by going side by side.
func TestTieringKeepsToItsRate(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		const files, size, rate = 12, 1 << 20, 30 << 20
		for i := range files {
			s.put(fmt.Sprint("/d/", i), layout.Layout{StripeSize: 64 << 10}, size)
		}
		s.convert("/d/0") // which makes the sets
		s.sleep(time.Second)
		moved := func() uint64 { return s.status().GetTiering().GetMovedFiles() }
		s.tier(rate)
		for moved() == 0 && s.sleep(time.Millisecond) {
		}
		began, first := time.Now(), moved()
		for moved() < files-1 && s.sleep(time.Millisecond) {
		}
		took, least := time.Since(began), time.Duration(files-1-first)*size*time.Second/rate
		s.want(took >= least*9/10 && took < least*3/2, "the last %d files took %v, and the rate gives them %v", files-1-first, took, least)
		s.readAll(s.root)
	})
}

func TestASparseFileIsPacedByItsData(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.put("/d/f", layout.Layout{}, 16<<20, 0, 400<<10)
		began := time.Now()
		s.tier(100 << 10)
		s.awaitParity("/d/f")
		s.want(time.Since(began).Round(2*time.Second) == 4*time.Second, "the move took %v", time.Since(began))
	})
}

func TestNobodyWaitsForASlowMove(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 4, never, func(s *paritySite) {
		s.put("/d/slow", layout.Layout{}, 300<<10)
		s.convert("/d/slow")
		s.awaitObjects(3)
		s.scheme = layout.Parity{Data: 3, Redundant: 1}
		s.tier(1 << 10)
		s.awaitObjects(3 + 4)

		s.user.must("make a folder", func(ctx context.Context) error { return s.user.Mkdir(ctx, "/d/own", 0o700) })
		s.put("/d/own/f", layout.Layout{}, 300<<10)
		began := time.Now()
		s.tierFolder("/d/own", 1<<30)
		s.awaitParity("/d/own/f")
		s.mustWrite(s.user, "/d/slow", 5, []byte("x"))
		s.want(time.Since(began) < 5*time.Second && s.status().GetTiering().GetFailing() == 0, "another rule and a write took %v: {%v}", time.Since(began), s.status().GetTiering())
		s.want(s.status().GetTiering().GetMovedFiles() == 1, "the file was moved before it was written")
		s.readAll(s.root)
	})
}

func TestAFileThatWouldFillADiskHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.put("/d/large", layout.Layout{}, 1<<20)
		s.put("/d/small", layout.Layout{}, 100<<10)
		leave := func(bytes uint64) {
			n := s.servers[0]
			d := statusOf(s.status(), n.id()).GetDisk()
			low, _ := d.LowMarks()
			n.space.Available += low + bytes - d.GetAvailable()
			n.applyFaults()
			s.sleep(3 * time.Second)
		}
		leave(400 << 10)
		s.tier(1 << 20)
		s.awaitParity("/d/small")
		s.want(s.placement("/d/large").Parity.IsZero() && s.status().GetTiering().GetFailing() == 1, "the large file is on %+v: {%v}", s.placement("/d/large"), s.status().GetTiering())
		leave(600 << 10)
		s.awaitParity("/d/large")
		s.require("the failure to be over", func() bool { return s.status().GetTiering().GetFailing() == 0 })
	})
}
