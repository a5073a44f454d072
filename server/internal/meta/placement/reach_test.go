package placement

import (
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestOnlyAConfirmedLastingFailureIsolatesAServer(t *testing.T) {
	long, brief := int64(time.Minute), int64(time.Second)
	for name, report := range map[string]*wire.Unreachable{
		"relayed":     {Server: 1, Began: long, Relayed: true},
		"unconfirmed": {Server: 1, Began: long},
		"brief":       {Server: 1, Began: brief, Confirmed: true},
		"stale":       {Server: 1, Began: long, Checked: long - brief, Confirmed: true},
		"of a nobody": {Server: 9, Began: long, Confirmed: true},
	} {
		s := newSite(t, "a b c")
		s.fill(2)
		s.running[2].Unreachable = []*wire.Unreachable{report}
		if first, next := s.second(), s.second(); first || next {
			t.Errorf("a report that is %s has changed the map", name)
		}
	}
}

func TestIsolatedServerIsTreatedAsAway(t *testing.T) {
	s := newSite(t, "a b c")
	s.fill(2)
	s.running[2].Unreachable = []*wire.Unreachable{{Server: 1, Began: int64(time.Minute), Confirmed: true}}
	for range 5 {
		s.second()
	}
	if slices.ContainsFunc(s.Groups(), func(g *wire.Group) bool { return slices.Contains(g.Members, 1) || g.Joiner(1) != nil }) {
		t.Errorf("server 1 still takes part in %v", s.Groups())
	}
	_, groups, err := s.Place(layout.Layout{StripeCount: 3}, 0, s.now)
	if s.must(err); len(groups) != 2 {
		t.Errorf("a new file is on %d servers", len(groups))
	}
	s.Commit()
	if s.settle(); s.Health(s.now).Degraded > 0 {
		t.Errorf("its copies were not made anew: %v", s.Groups())
	}
}

func TestFailureFromBeforeARestartIsNoPartition(t *testing.T) {
	s := newSite(t, "a b")
	report := &wire.Unreachable{Server: 1, Began: int64(time.Minute)}
	if !s.Network.Lasts(report, s.now, s.now) {
		t.Error("a minute is no partition")
	}
	if s.start("a", "folder1", 0); s.Network.Lasts(report, s.now, s.now) {
		t.Error("the server has only just started")
	}
}
