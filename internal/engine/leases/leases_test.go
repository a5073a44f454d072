package leases

import (
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/wire"
)

func TestStepsOfARecall(t *testing.T) {
	for name, c := range map[string]struct {
		prepare    func(*fake)
		keep, kept wire.Lease
		calls      string
	}{
		"for a reader":         {func(*fake) {}, read, read, "release to READ"},
		"for a writer":         {func(*fake) {}, hold, hold, "attrs, invalidate, release to HOLD"},
		"of everything":        {func(*fake) {}, none, none, "attrs, names, invalidate, release to NONE"},
		"with changes":         {func(f *fake) { f.dirty = true }, read, read, "commit to READ"},
		"after a failed write": {func(f *fake) { f.dirty, f.failed = true, true }, read, hold, "attrs, invalidate, commit to HOLD"},
		"with a mapping":       {func(f *fake) { f.paged, f.writers = true, 1 }, read, hold, "attrs, pages from 0, invalidate, release to HOLD"},
		"after a reclaim":      {func(f *fake) { f.m.Reclaim(&f.Inode) }, read, hold, "attrs, invalidate, release to HOLD"},
		"across a restart":     {func(f *fake) { f.dirty, f.restartsInCommit = true, true }, read, read, "commit to READ, release to READ"},
		"whose commit fails":   {func(f *fake) { f.dirty, f.commitErr = true, syscall.EIO }, read, none, "commit to READ, lose, invalidate, attrs"},
	} {
		t.Run(name, func(t *testing.T) {
			withInode(t, func(t *testing.T, f *fake) {
				f.grant(exclusive)
				c.prepare(f)
				f.recall(c.keep)
				if f.wantCalls(t, c.calls); f.Held() != c.kept || !f.Idle() {
					t.Errorf("%v is kept; idle: %v", f.Held(), f.Idle())
				}
			})
		})
	}
}

func TestRecallWaitsForUsersAndHoldsUpNewOnes(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		f.use(t, Need{Want: wire.Want_WANT_WRITE})
		f.recall(read)
		f.m.mon.Background(func() { f.use(t, Need{Want: wire.Want_WANT_WRITE}) })
		f.settle()
		if f.wantCalls(t, "fetch"); f.users.count != 1 || f.Held() != exclusive {
			t.Errorf("%d calls use %v", f.users.count, f.Held())
		}
		if held := f.m.Reclaim(&f.Inode); held.Lease != exclusive {
			t.Errorf("a restart now would reclaim %v", held.Lease)
		}
		f.Done()
		if f.settle(); f.users.count != 1 || f.Seq() != f.lastSeq {
			t.Errorf("%d calls use grant %d", f.users.count, f.Seq())
		}
	})
}

func TestPagesReadDuringARecallAreDroppedAgain(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		fill := func() {
			f.use(t, Need{Want: wire.Want_WANT_CACHE, Paging: true, Pages: extent.Between(4096, 8192)})
			f.Done()
		}
		fill()
		f.onDropPages = fill
		f.recall(hold)
		f.wantCalls(t, "fetch, attrs, pages from 0, pages from 4096, invalidate, release to HOLD")
	})
}

func TestOnlyAWritebackGoesAheadInASessionThatMayHaveEnded(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		f.grant(exclusive)
		f.awaitErr = syscall.EIO
		nd := Need{Want: wire.Want_WANT_EXCLUSIVE, Paging: true, Pages: extent.Between(0, 4096)}
		f.use(t, nd)
		f.Done()
		nd.Cached = true
		if _, err := f.Use(t.Context(), nd); err == nil {
			t.Error("a program's write did not wait for the session")
		}
	})
}

func TestCallThatWantsToBeAloneGoesBeforeLaterOnes(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		f.use(t, Need{})
		for _, alone := range []bool{true, false} {
			f.m.mon.Background(func() {
				f.use(t, Need{Alone: alone})
				f.calls = append(f.calls, fmt.Sprint(f.users.count, " ", f.UsedAlone()))
				f.Done()
			})
			f.settle()
		}
		f.Done()
		f.settle()
		f.wantCalls(t, "fetch, 1 true, 1 false")
	})
}

func TestOvertakenGrantDoesNotCount(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		f.lastSeq = 10
		f.recall(none)
		if u := f.Install(view(exclusive, 10, 2), time.Now()); u.Granted || !u.NewMeta || f.Held() != none {
			t.Errorf("got %+v and %v", u, f.Held())
		}
		// Nor does it after the inode has left the cache.
		var again Inode
		f.m.Forget(&f.Inode)
		if f.m.Init(&again, 7, f); again.Counts(view(read, 11, 2)) || !again.Counts(view(read, 12, 2)) {
			t.Errorf("grants count from %d on", again.void)
		}
	})
}

func TestMetadataGoesBackOnlyWithTheSession(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		f.Install(view(read, 10, 5), time.Now())
		if u := f.Install(view(read, 9, 4), time.Now()); u.NewMeta || f.session.ID != 1 {
			t.Errorf("a late reply gave %+v", u)
		}
		if u := f.Install(view(read, 11, 4), time.Now()); !u.WentBack || f.session.ID != 2 || f.Meta().Version != 4 {
			t.Errorf("a rollback gave %+v", u)
		}
		f.Lose(f.session)
		other := view(read, 1, 9)
		other.Inode.Btime++
		if u := f.Install(other, time.Now()); !u.Replaced || !u.Granted {
			t.Errorf("another file gave %+v", u)
		}
	})
}

func TestCredentialsProveRightsUntilTheyAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := view(read, 1, 1)
		v.Pass, v.Capabilities = &wire.Pass{Rights: wire.RightRead}, []*wire.Capability{{Rights: wire.RightRead}}
		c := (*Credentials)(nil).updated(v)
		if !c.prove(v.Inode, wire.RightRead, false) || c.prove(v.Inode, wire.RightWrite, false) || c.prove(&wire.Inode{Ino: 7, Generation: 1}, wire.RightRead, false) {
			t.Error("new credentials prove too much or too little")
		}
		if time.Sleep(wire.CapabilityLife * 3 / 4); c.prove(v.Inode, wire.RightRead, false) || !c.prove(v.Inode, wire.RightRead, true) {
			t.Error("old credentials must do for a release, and nothing else")
		}
	})
}

func TestADelegationIsReclaimedUntilItsReleaseHasEnded(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		granted := view(exclusive, 1, 1)
		granted.Delegated, f.lastSeq = true, 1
		f.Install(granted, time.Now())
		f.use(t, Need{Want: wire.Want_WANT_WRITE})
		f.recall(read)
		if f.Delegation().Usable() || !f.m.Reclaim(&f.Inode).Delegated {
			t.Error("during its recall, the delegation serves for new changes or is not reclaimed")
		}
		f.Done()
		if f.settle(); f.m.Reclaim(&f.Inode).Delegated {
			t.Error("a delegation that was given up is reclaimed")
		}
	})
}

// The first write to a file's objects goes ahead on the answer to its commit, which a server that
// has restarted may only repeat.
func TestAnAnswerFromBeforeARestartBringsItsCapabilities(t *testing.T) {
	withInode(t, func(t *testing.T, f *fake) {
		granted, repeated := view(exclusive, 1, 1), view(none, 2, 2)
		granted.Pass, repeated.Pass, repeated.Capabilities = &wire.Pass{}, &wire.Pass{}, []*wire.Capability{{Rights: wire.RightWrite}}
		f.Install(granted, time.Now())
		f.base = 100
		f.Install(repeated, time.Now())
		if inode, capabilities := f.Credentials().Capabilities(); inode != repeated.Inode || len(capabilities) != 1 {
			t.Errorf("the capabilities are %v, for %v", capabilities, inode)
		}
	})
}
