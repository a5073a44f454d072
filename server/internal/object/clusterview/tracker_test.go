package clusterview

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const self = 1

func newTracker(t *testing.T) *Tracker {
	tracker := NewTracker(func(uint32, string) *reach.Path { return reach.New(reach.Config{}) })
	t.Cleanup(tracker.Close)
	return tracker
}

func install(t *Tracker, g *wire.Group) *Group {
	t.Install(self, &wire.ClusterMap{Version: t.Current().Version + 1, Groups: []*wire.Group{g}}, &wire.Sessions{Next: 3, Live: []uint64{1, 2}})
	return t.Current().Groups[g.Id]
}

func wantCode(t *testing.T, err error, want wire.Code) {
	t.Helper()
	if wire.CodeOf(err) != want {
		t.Fatalf("error %v has code %d, want %d", err, wire.CodeOf(err), want)
	}
}

func TestWaitForAMapEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantCode(t, newTracker(t).Await(t.Context(), 1), wire.CodeUnavailable)
	})
}

func TestEndedSessionIsFencedAndForgotten(t *testing.T) {
	tracker, a := newTracker(t), &wire.Access{Session: 1, Attempt: 4}
	g := install(tracker, &wire.Group{Id: 1, Members: []uint32{self, 2}})
	_, err := tracker.Admit(a, 1, true)
	must(t, err)
	tracker.Fence(2, &wire.Sessions{Next: 3, Live: []uint64{2}})
	_, err = tracker.Admit(a, 1, true)
	wantCode(t, err, wire.CodeSessionLost)
	if len(tracker.attempts) > 0 {
		t.Fatalf("still remembers %v", tracker.attempts)
	}
	if tracker.Current().Groups[1] != g || g.Peers[0].Term.Ended.Err() != nil {
		t.Error("the end of a session has disturbed a group")
	}
}

func TestOnlyAReadOfAGroupWithCopiesNeedsTheLease(t *testing.T) {
	tracker := newTracker(t)
	install(tracker, &wire.Group{Id: 1, Members: []uint32{self}})
	_, err := tracker.Admit(nil, 1, false)
	must(t, err)
	install(tracker, &wire.Group{Id: 1, Members: []uint32{self, 2}})
	_, err = tracker.Admit(nil, 1, false)
	wantCode(t, err, wire.CodeUnavailable)
	tracker.SetLease(time.Now().Add(time.Hour))
	_, err = tracker.Admit(nil, 1, false)
	must(t, err)
}

func TestTermLastsWhileAPeerTakesEveryWrite(t *testing.T) {
	joined := func(since uint64) *wire.Group {
		return &wire.Group{Id: 1, Members: []uint32{self}, Joiners: []*wire.Joiner{{Server: 2, Since: since}}}
	}
	for name, c := range map[string]struct {
		next  *wire.Group
		lasts bool
	}{
		"still joining":              {joined(5), true},
		"promoted":                   {&wire.Group{Id: 1, Members: []uint32{self, 2}}, true},
		"joined again":               {joined(7), false},
		"dropped":                    {&wire.Group{Id: 1, Members: []uint32{self}}, false},
		"another primary in between": {&wire.Group{Id: 1, Members: []uint32{self, 2}, PrimarySince: 9}, false},
	} {
		tracker := newTracker(t)
		term := install(tracker, joined(5)).Peers[0].Term
		if now, _ := install(tracker, c.next).Peer(2); (now.Term == term) != c.lasts || (term.Ended.Err() == nil) != c.lasts {
			t.Errorf("%s: the term has ended: %v", name, term.Ended.Err())
		}
	}
}
