package lease

import (
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease/holders"
)

const folder = 7

// A bench is a table with one folder, whose holders answer each recall when told to.
type bench struct {
	*Table
	now      time.Time
	recalled map[uint64]*wire.Recall
}

func newBench() *bench {
	b := &bench{now: time.Now(), recalled: map[uint64]*wire.Recall{}}
	b.Table = New(0, func(session uint64, r *wire.Recall) { b.recalled[session] = r })
	return b
}

// answer has all recalls answered, and returns whose they were.
func (b *bench) answer() (sessions []uint64) {
	for session, r := range b.recalled {
		b.Release(session, &wire.Held{Ino: r.Ino, Lease: r.Keep, Seq: r.Seq}, b.now)
		sessions = append(sessions, session)
	}
	clear(b.recalled)
	slices.Sort(sessions)
	return sessions
}

// look returns the sessions that had to be recalled for it.
func (b *bench) look(session uint64, look holders.Look) (recalled []uint64) {
	r := &Request{Session: session}
	defer b.Done(r)
	for !b.Inspect(r, folder, look, b.now) {
		recalled = append(recalled, b.answer()...)
	}
	return recalled
}

// create returns the lease that a session has after it has made a name through the server.
func (b *bench) create(session uint64) wire.Lease {
	b.look(session, holders.Look{Partial: true, Name: []byte("new")})
	r := &Request{Session: session}
	defer b.Done(r)
	for !b.Change(r, folder, Effect{}, b.now) {
		b.answer()
	}
	if offered := b.OfferFolder(r, folder, b.now); offered != none {
		b.Grant(folder, session, offered, false)
		b.Delegate(folder, session)
	} else {
		b.Grant(folder, session, b.Free(r, folder, b.now), false)
	}
	return b.Holders(folder).Of(session)
}

func wantRecalled(t *testing.T, what string, got []uint64, want ...uint64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s recalled the sessions %v, want %v", what, got, want)
	}
}

func TestAFolderIsDelegatedWhileNobodyElseLooks(t *testing.T) {
	b := newBench()
	if got := b.create(1); got != exclusive || b.Free(&Request{Session: 2}, folder, b.now) != none {
		t.Fatalf("the first to change a folder gets %v, or others can get a lease past it", got)
	}
	wantRecalled(t, "the holder's own look", b.look(1, holders.Look{}))
	wantRecalled(t, "a look at the permissions", b.look(2, holders.Look{Partial: true}), 1)
	if b.now = b.now.Add(quietPeriod / 2); b.create(1) != read {
		t.Error("it is delegated again right after another session has looked")
	}
	if b.now = b.now.Add(quietPeriod); b.create(1) != exclusive {
		t.Error("it is not delegated again later")
	}
}

func TestASharedFolderIsRecalledOnlyForWhatItHides(t *testing.T) {
	b := newBench()
	share := func() {
		t.Helper()
		b.create(1)
		b.create(2)
		if b.now = b.now.Add(quietPeriod); b.create(1) != sharedWrite || b.create(2) != sharedWrite {
			t.Fatal("two sessions that change a folder don't share it")
		}
	}
	mine := holders.Look{Partial: true, Name: []byte("mine")}
	share()
	if !b.Holders(folder).Reserve(1, mine.Name) || b.Holders(folder).Reserve(3, []byte("x")) {
		t.Fatal("only the sessions that share a folder can reserve names")
	}
	wantRecalled(t, "a look at the permissions", b.look(3, holders.Look{Partial: true}))
	wantRecalled(t, "a look at another name", b.look(3, holders.Look{Partial: true, Name: []byte("other")}))
	wantRecalled(t, "a look at the reserved name", b.look(3, mine), 1)
	share()
	wantRecalled(t, "a look at a name that was reserved under an earlier lease", b.look(3, mine))
	wantRecalled(t, "a look at everything", b.look(3, holders.Look{}), 1, 2)

	b = newBench()
	b.Reclaim(1, &wire.Held{Ino: folder, Lease: sharedWrite, Delegated: true})
	wantRecalled(t, "a look at any name after a restart", b.look(3, mine), 1)
}

func TestNoneIsDelegatedWhileAllAreRecalled(t *testing.T) {
	b := newBench()
	if b.create(1); !b.RecallDelegations(b.now) {
		t.Fatal("the delegation does not count")
	}
	wantRecalled(t, "the recall of all", b.answer(), 1)
	if b.create(1) != read || b.RecallDelegations(b.now) {
		t.Error("the folder was delegated again at once")
	}
}
