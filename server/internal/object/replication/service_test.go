package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/pause"
)

func TestJoinerThatMissedNoWriteRepairsThePrimary(t *testing.T) {
	r := newRig(t)
	for ino := range uint64(4) {
		r.file(1+ino, 2*page+1, 9)
	}
	r.own.garble(1, ".sums", 0)
	must(t, r.own.ApplyPending(t.Context(), []*wire.Object{object(2)}, true))
	must(t, r.own.Shape(t.Context(), object(3), page, nil))
	r.own.offline(func() { r.own.disk.badFile.Store(fileOf(4, ".sums")) })
	r.start(true)
	must(t, r.heal())
	for ino := range uint64(4) {
		r.own.want(1+ino, "aaa")
		r.peer.want(1+ino, "aaa")
	}
	r.own.wantQuarantined(1, 4)
	r.peer.wantQuarantined()
}

func TestEmptyJoinerReplacesAnUnreadableEmptyObject(t *testing.T) {
	r := newRig(t)
	for _, m := range []*machine{r.own, r.peer} {
		must(t, m.Store.Shape(object(1), 0, nil))
	}
	r.live(1, 0, 5)
	r.own.garble(1, ".sums", 0)
	r.start(true)
	must(t, r.heal())
	r.own.want(1, ".")
	r.own.wantQuarantined(1)
	r.peer.wantQuarantined()
}

func TestOutdatedJoinerKeepsWhatThePrimaryLacks(t *testing.T) {
	r := newRig(t)
	r.file(1, 3*page, 10)
	r.own.fill(1, 'b', 0, 2*page)
	r.own.garble(1, "", page)
	r.own.garble(1, "", 2*page) // here the joiner's sum still matches
	r.file(2, 1, 10)
	r.own.garble(2, ".sums", 0)
	r.peer.fill(3, 'a', 0, 1)
	r.peer.fill(4, 'a', 0, 1)
	r.deleted(4)
	r.start(true)
	must(t, r.heal())
	r.own.want(1, "b!a")
	r.peer.want(1, "b!a")
	r.peer.want(2, "!")
	r.peer.want(3, ".")
	r.peer.want(4, ".")
	r.peer.wantQuarantined(1, 2, 3)
	if !r.promoted || !r.reports.knows(object(1)) || !r.reports.knows(object(2)) {
		t.Errorf("promoted is %v, and the reports are %v", r.promoted, r.reports.waiting)
	}
}

func TestUnreadableSumsCostANewCopyOnlyTheirPage(t *testing.T) {
	r := newRig(t)
	r.own.fill(1, 'a', 0, 3*page)
	r.own.fill(2, 'a', 0, 1)
	r.own.offline(func() { r.own.disk.badFile.Store(fileOf(1, ".sums")) })
	r.start(true)
	must(t, r.heal())
	r.peer.want(1, "a!a")
	r.peer.want(2, "a")
	r.own.wantQuarantined()
}

func TestHalfCopiedObjectGivesNoZeros(t *testing.T) {
	r := newRig(t)
	r.own.fill(1, 'a', 0, 3*page)
	r.peer.patches = 1
	r.start(true)
	if err := r.heal(); err == nil || r.promoted {
		t.Fatalf("the joiner has caught up, with the error %v", err)
	}
	r.peer.want(1, "a!!")
	r.peer.patches = -1
	must(t, r.heal())
	r.peer.disk.DieIn(0)
	_ = r.peer.Store.Close() // it finds its disk dead
	r.peer.disk.PowerCut(0)
	r.peer.disk.Restart()
	r.peer.open("next boot")
	r.peer.want(1, "aaa")
}

func TestHugeHolesAndLossesTakeFewRounds(t *testing.T) {
	const far = 1 << 40
	r := newRig(t)
	r.own.fill(1, 'a', 0, 1)
	r.own.fill(1, 'z', far, 1)
	must(t, r.own.Quarantine(t.Context(), object(2), far, false))
	r.start(true)
	must(t, r.heal())
	r.peer.want(1, "a\x00\x00")
	r.peer.want(2, "!!!")
	if at, err := r.peer.Store.Inspect(&wire.Object{Ino: 1, Group: 1, End: far + 1}, far); at >= 0 || err != nil || r.peer.digests.Load() > 30 {
		t.Errorf("after %d digests the copy is damaged at %d, with the error %v", r.peer.digests.Load(), at, err)
	}
}

func TestJoinerWithoutAQuarantineIsHeldBack(t *testing.T) {
	r := newRig(t)
	r.file(1, 1, 10)
	must(t, r.own.ApplyPending(t.Context(), []*wire.Object{object(1)}, true))
	r.file(2, 1, 10)
	r.peer.garble(2, ".sums", 0)
	r.peer.old = true
	r.start(true)
	if err := r.heal(); !errors.Is(err, ErrNoQuarantine) || r.promoted {
		t.Fatalf("promoted is %v, with the error %v", r.promoted, err)
	}
	r.peer.want(1, "a")
	r.peer.want(2, "a")
}

func TestOldMetadataServerIsNoEvidence(t *testing.T) {
	r := newRig(t)
	r.peer.fill(1, 'a', 0, 1)
	r.owners = nil
	r.start(true)
	must(t, r.heal())
	r.peer.wantQuarantined(1)
}

func TestCheckFindsAnUnknownObjectAlone(t *testing.T) {
	r := newRig(t)
	for ino := range uint64(3) {
		r.file(1+ino, 100, 10)
	}
	r.own.garble(1, ".sums", 0)
	r.own.garble(2, ".sums", 0)
	r.peer.garble(2, ".sums", 0)
	r.start(false)
	for _, c := range []struct {
		repair bool
		want   string
	}{{false, "1:100/0 2:0/100 3:0/0 "}, {true, "1:100/0 2:0/100 3:0/0 "}, {false, "1:0/0 2:0/100 3:0/0 "}} {
		got := ""
		for req := (&wire.CheckRequest{Group: 1, Verify: true, Repair: c.repair}); req != nil; {
			reply, err := r.Check(t.Context(), req)
			must(t, err)
			for _, f := range reply.Objects {
				got += fmt.Sprintf("%d:%d/%d ", f.Ino, f.Differing, f.Lost)
			}
			req = reply.Next
		}
		if got != c.want {
			t.Errorf("differing and lost bytes are %q, want %q", got, c.want)
		}
	}
}

func TestInspectReportsOnlyWhatCannotBeRepaired(t *testing.T) {
	r := newRig(t)
	r.file(1, 2*page, 10)
	r.file(2, 2*page, 10)
	r.own.garble(1, ".sums", 0)
	r.own.garble(2, "", page)
	r.peer.garble(2, "", page)
	r.start(false)
	for ino, want := range map[uint64]int64{1: -1, 2: page} {
		if at, err := r.Inspect(t.Context(), r.owners[ino].Object, page); at != want || err != nil {
			t.Errorf("object %d is damaged at %d, with the error %v", ino, at, err)
		}
	}
	r.own.want(1, "aa")
}

func TestDamageIsReportedOnceAndUntilHeard(t *testing.T) {
	r := newRig(t)
	r.file(1, 2*page, 10)
	r.own.garble(1, "", page)
	r.start(false)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	running.Go(func() { r.reports.run(ctx) })
	for heard := false; !heard && ctx.Err() == nil; pause.For(ctx, 10*time.Millisecond) {
		r.Report(ctx, object(1), runAt(0, 2*page))
		r.mu.Lock()
		heard = len(r.reported) > 0
		r.mu.Unlock()
	}
	stop()
	running.Wait()
	if len(r.reported) != 1 || r.reported[0].Offset != page {
		t.Errorf("the metadata server heard %v", r.reported)
	}
}

func TestLeaverDeletesOnlyWhatIsVerifiedOrGone(t *testing.T) {
	r := newRig(t)
	for ino := range uint64(5) {
		r.file(1+ino, page+1, 10)
	}
	r.peer.garble(2, "", page)
	r.peer.garble(3, ".sums", 0)
	must(t, r.peer.ApplyPending(t.Context(), []*wire.Object{object(4), object(5)}, true))
	r.deleted(5)
	r.start(false)
	r.leaver.pass(t.Context(), r.View())
	r.own.wantQuarantined(2, 3, 4)
	if names, _, err := r.own.List(t.Context(), 1, format.Name{}); len(names) > 0 || err != nil || !slices.Equal(r.leaver.takeLeft(), []uint32{1}) {
		t.Errorf("it has not left: it has %v, with the error %v", names, err)
	}
}

func TestSalvageCanStopAnywhere(t *testing.T) {
	for steps, done := 0, false; !done; steps += 3 {
		r := &rig{t: t, own: newMachine(t), owners: map[uint64]*wire.Owner{}}
		for ino := range uint64(4) {
			r.own.fill(1+ino, 'a', 0, 100)
		}
		r.live(1, 100, 9)
		r.live(2, page+1, 10)
		r.deleted(3)
		r.own.offline(func() {})
		r.start(false)
		r.own.disk.DieIn(steps)
		done = salvager{r.base}.salvage(t.Context(), r.group) == nil
		r.own.disk.DieIn(0)
		_ = r.own.Store.Close() // it finds its disk dead
		r.own.disk.PowerCut(0.5)
		r.own.disk.Restart()
		r.own.open("next boot")
		if r.start(false); !done {
			must(t, salvager{r.base}.salvage(t.Context(), r.group))
		}
		r.own.want(1, "a")
		r.own.want(2, "!!.")
		r.own.want(3, ".")
		r.own.want(4, "a")
		r.own.wantQuarantined(2)
		r.mu.Lock()
		salvaged := r.salvaged
		r.mu.Unlock()
		if !salvaged || t.Failed() {
			t.Fatalf("after %d steps, salvaged is %v", steps, salvaged)
		}
	}
}

// pagedNames lists two inodes at a time.
type pagedNames []uint64

func (p pagedNames) List(_ context.Context, _ uint32, after format.Name) (names []format.Name, last bool, _ error) {
	for _, ino := range p {
		if ino > after.Ino {
			names = append(names, format.Name{Ino: ino})
		}
	}
	return names[:min(2, len(names))], len(names) <= 2, nil
}

func TestListingsAreMergedAPageAtATime(t *testing.T) {
	var got []uint64
	for names, err := range list(t.Context(), 1, format.Name{Ino: 1}, pagedNames{1, 2, 3, 4, 5, 9}, pagedNames{3, 7, 8, 10}, pagedNames{}, pagedNames{6}) {
		if err != nil || len(names) > 5 {
			t.Fatalf("a page has %v, with the error %v", names, err)
		}
		for _, name := range names {
			got = append(got, name.Ino)
		}
	}
	if !slices.Equal(got, []uint64{2, 3, 4, 5, 6, 7, 8, 9, 10}) {
		t.Errorf("listed %v", got)
	}
}
