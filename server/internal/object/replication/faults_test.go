package replication

import (
	"math"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/quarantine"
)

// guess has the block at off rot, and a power cut give it a guessed sum.
func (m *machine) guess(ino uint64, off int64) {
	m.garble(ino, "", off)
	must(m.t, m.disk.SyncAll())
	m.fill(ino, 'a', 0, 1)
	m.disk.DieIn(0)
	_ = m.Store.Close() // it finds its disk dead
	m.disk.PowerCut(0)
	m.disk.Restart()
	m.open("next boot")
}

func (m *machine) guesses(ino uint64, off int64) bool {
	d, err := m.Store.Digest(object(ino), off, true)
	must(m.t, err)
	return len(d.Guessed) > 0
}

func TestACopiedGuessStaysAGuess(t *testing.T) {
	for name, away := range map[string]func(*wire.Group){
		"absent": func(g *wire.Group) { g.Absent = []uint32{3} },
		"leaver": func(g *wire.Group) { g.Leavers = []uint32{3} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.own.fill(1, 'a', 0, 3*block)
			r.own.guess(1, block)
			r.start(true)
			away(r.group.Group)
			must(t, r.heal())
			if r.peer.want(1, "a"); !r.own.guesses(1, 0) || !r.peer.guesses(1, 0) {
				t.Fatal("the guess passes for proven while a server may have the right bytes")
			}
			r.group.Absent, r.group.Leavers = nil, nil
			if must(t, r.heal()); r.own.guesses(1, 0) || r.peer.guesses(1, 0) {
				t.Fatal("the guess is not accepted although no copy can do better")
			}
		})
	}
}

func TestBadSectorInTheLastBlockIsRepaired(t *testing.T) {
	r := newRig(t)
	r.file(1, page+100, 9)
	r.own.offline(func() { r.own.disk.badData.Store(fileOf(1, "")) })
	r.own.want(1, "a!")
	r.start(true)
	must(t, r.Repair(t.Context(), object(1), runAt(page, 1)))
	must(t, r.heal())
	if r.own.want(1, "aa"); !r.promoted {
		t.Error("the joiner is held back")
	}
}

// unreadableSums makes three objects, of which the second has sums that give EIO on this server.
func unreadableSums(t *testing.T) *rig {
	r := newRig(t)
	for ino := range uint64(3) {
		r.file(1+ino, page+1, 10)
	}
	r.own.offline(func() { r.own.disk.deadFile.Store(fileOf(2, ".sums")) })
	return r
}

func TestDrainGoesOnPastUnreadableSums(t *testing.T) {
	r := unreadableSums(t)
	must(t, r.peer.ApplyPending(t.Context(), []*wire.Object{object(1), object(2), object(3)}, true))
	r.start(true)
	must(t, r.heal())
	r.leaver.pass(t.Context(), r.View())
	r.peer.want(1, "aa")
	r.peer.want(2, "!!")
	r.peer.want(3, "aa")
	if r.own.wantQuarantined(2); !r.promoted || len(r.leaver.takeLeft()) != 1 {
		t.Errorf("the drain has not ended: promoted is %v", r.promoted)
	}
}

func TestScrubGoesOnPastUnreadableSums(t *testing.T) {
	r := unreadableSums(t)
	r.peer.garble(2, "", 0)
	r.own.garble(3, "", page)
	r.start(false)
	must(t, r.scrubGroup(t.Context(), r.group))
	r.own.want(2, "!a")
	r.own.want(3, "aa")
}

func TestSalvageOnAFullDisk(t *testing.T) {
	r := newRig(t)
	for ino := range uint64(3) {
		r.own.fill(1+ino, 'a', 0, 100)
	}
	r.live(1, 100, 9)
	r.live(2, 100, 10)
	r.live(3, 0, math.MaxUint64) // its writer has not said how far it has got
	r.own.offline(func() {})
	r.start(false)
	r.own.disk.FillIn(0)
	must(t, salvager{r.base}.salvage(t.Context(), r.group))
	r.own.want(1, "a")
	r.own.want(3, "!")
	if at, err := r.Inspect(t.Context(), r.owners[2].Object, -1); at != 0 || err != nil {
		t.Errorf("the outdated object is damaged at %d, with the error %v", at, err)
	}
	r.own.wantQuarantined(2)

	r.own.disk.FillIn(-1)
	must(t, r.Repair(t.Context(), object(3), nil))
	r.own.want(3, "!")
	r.own.wantQuarantined(2, 3)
	if list, err := r.own.Store.Quarantine().List(quarantine.Version{}, 2); err != nil || list[1].Headerless || list[1].Length != 100 {
		t.Errorf("the quarantine has %+v, with the error %v", list, err)
	}
}

func TestCopyThatContradictsAGuessIsHeld(t *testing.T) {
	for name, evict := range map[string]func(r *rig) *machine{
		"joiner": func(r *rig) *machine {
			r.own.guess(1, page)
			// The joiner makes way at the first page, before the guess comes into sight.
			for ino := range uint64(2) {
				must(r.t, r.own.Shape(r.t.Context(), object(1+ino), r.owners[1+ino].Object.End, from(0, 10)))
			}
			r.start(true)
			must(r.t, r.heal())
			return r.peer
		},
		"leaver": func(r *rig) *machine {
			r.peer.guess(1, page)
			r.peer.garble(2, "", 0)
			r.start(false)
			r.leaver.pass(r.t.Context(), r.View())
			return r.own
		},
		"member with a bad header": func(r *rig) *machine {
			r.own.guess(1, page)
			r.peer.garble(1, ".sums", 0)
			r.peer.garble(2, ".sums", 0)
			r.start(false)
			must(r.t, r.heal())
			return r.peer
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.file(1, page+block, 10)
			r.file(2, block, 10)
			list, err := evict(r).Store.Quarantine().List(quarantine.Version{}, 9)
			if err != nil || len(list) != 2 || !list[0].Held || list[1].Held {
				t.Errorf("the quarantine has %+v, with the error %v", list, err)
			}
		})
	}
}

func TestHealingThatKeepsBeingPutOffIsLogged(t *testing.T) {
	r := newRig(t)
	r.own.fill(1, 'a', 0, block)
	r.live(1, block, 0)
	r.start(true)
	core, logs := observer.New(zap.WarnLevel)
	r.healer.Log, r.peer.patches = zap.New(core), 0
	for _, want := range []int{0, 1, 1} {
		if done := r.healer.pass(t.Context(), r.healer.View()); done || logs.Len() != want {
			t.Fatalf("done is %t, with the warnings %v, want %d", done, logs.All(), want)
		}
		r.healer.stuckSince[1] = time.Now().Add(-2 * stuckAfter)
	}
}
