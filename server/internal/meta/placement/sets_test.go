package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

var fourPlusTwo = layout.Parity{Data: 4, Redundant: 2}

// fillSets makes as many sets as a pool gets.
func (s *site) fillSets(pool layout.Pool, scheme layout.Parity) {
	s.t.Helper()
	for ino := range uint64(s.Active() * cmp.Or(s.GroupsPerHome, groupsPerHome)) {
		_, err := s.PlaceSet(pool, scheme, ino, s.now)
		s.Commit()
		s.must(err)
	}
}

// wantSpread checks that each set is on so many servers and hosts, and that status agrees.
func (s *site) wantSpread(servers, hosts int) {
	s.t.Helper()
	var scheme layout.Parity
	for _, each := range s.arranged().sets {
		on, at := map[uint32]bool{}, map[string]bool{}
		for _, g := range each {
			on[g.Primary()], at[s.Server(g.Primary()).Host], scheme = true, true, g.Set.Scheme()
		}
		if len(on) != servers || len(at) != hosts {
			s.t.Fatalf("a set is on the servers %v and the hosts %v, want %d and %d", on, at, servers, hosts)
		}
	}
	if sets, h := s.Sets(s.now), s.Health(s.now); sets.Degraded > 0 != (servers < scheme.Objects()) || h.Crowded > 0 != (hosts < scheme.Objects()) || h.Unavailable > 0 {
		s.t.Fatalf("with sets on %d servers and %d hosts, status has {%v} and {%v}", servers, hosts, sets, h)
	}
}

func TestSetsNeedTheirServers(t *testing.T) {
	s := newSite(t, "a b c d e hdd:f")
	_, err := s.PlaceSet(layout.DefaultPool, fourPlusTwo, 1, s.now)
	expect.Error(t, "five servers", err, syscall.ERANGE)
	s.add("g")
	s.leaveRoom(0, 1)
	_, err = s.PlaceSet(layout.DefaultPool, fourPlusTwo, 1, s.now)
	expect.Error(t, "a full server", err, syscall.ENOSPC)
	delete(s.running, 1)
	s.settle()
	_, err = s.PlaceSet(layout.DefaultPool, fourPlusTwo, 1, s.now)
	expect.Error(t, "a server that is down", err, syscall.EHOSTDOWN)
}

func TestOtherFilesKeepOutOfSets(t *testing.T) {
	s := newSite(t, "a b c d e f")
	s.fillSets(layout.DefaultPool, fourPlusTwo)
	_, groups, err := s.Place(layout.Layout{}, 1, s.now)
	s.must(err)
	for _, id := range groups {
		expect.Equal(t, "the set of a plain file's group", s.Group(id).Set, nil)
	}
}

func TestSetsMoveApartAsHostsJoin(t *testing.T) {
	s := newSite(t, "a a b b c c")
	s.fillSets(layout.DefaultPool, fourPlusTwo)
	s.wantSpread(6, 3)
	s.add("d e f")
	s.wantSpread(6, 6)
	s.add("a b g")
	s.rebalance()
	s.wantSpread(6, 6)
	if s.Load(s.Server(12), s.now) == 0 {
		t.Error("the rebalance has moved nothing to the new host")
	}
}

func TestSetsShareAServerOnlyWhenTheyMust(t *testing.T) {
	s := newSite(t, "a b c d e f g other:h")
	s.fillSets(layout.DefaultPool, fourPlusTwo)
	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 1}))
	s.settle()
	s.wantSpread(6, 6)
	expect.Error(t, "a second drain", s.Admin().Drain(&wire.DrainRequest{Server: 2}), syscall.ERANGE)

	// A server that changes pools keeps its groups until there is a place for them.
	s.restartAt(2, "other:b")
	s.wantSpread(6, 6)
	s.wantStranded(layout.DefaultPool, true)
	s.add("i")
	s.wantSpread(6, 6)
	s.wantStranded(layout.DefaultPool, false)

	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 3, FewerCopies: true}))
	s.settle()
	s.wantSpread(5, 5)
	s.add("j")
	s.wantSpread(6, 6)
}

// Each order of events is tried on a set of 2+1 with a server to spare. No copy may be told to leave unless its group
// has been served with it since, and once all servers are back the set must be on three of them.
func TestEveryOrderOfEventsForASet(t *testing.T) {
	scheme := layout.Parity{Data: 2, Redundant: 1}
	const kinds, servers = 4, 2 // the events befall two servers, which are together in some set
	for order := range int(math.Pow(kinds*servers+1, float64(*depth))) {
		s := newSite(t, "")
		for _, host := range []string{"a", "b", "c", "d"} {
			s.start(host, s.newFolder(), 0)
		}
		s.GroupsPerHome = 1
		s.fillSets(layout.DefaultPool, scheme)
		away, trace := map[uint32]*wire.BeatRequest{}, ""
		run := func(seconds int) {
			for range seconds {
				before := s.Groups()
				s.second()
				for _, was := range before {
					checkSetStep(t, s, was, trace)
				}
			}
		}
		for left, rest := *depth, order; left > 0; left, rest = left-1, rest/(kinds*servers+1) {
			event := rest % (kinds*servers + 1)
			kind, id := event/servers, uint32(event%servers+1)
			trace += fmt.Sprintf(" %s %d,", []string{"stop", "start", "drain", "remove", "wait"}[kind], id)
			switch {
			case kind == 0 && s.running[id] != nil:
				away[id] = s.running[id]
				delete(s.running, id)
			case kind == 1 && away[id] != nil:
				s.running[id] = away[id]
				delete(away, id)
			case kind == 2:
				_ = s.Admin().Drain(&wire.DrainRequest{Server: id}) // it may be refused
			case kind == 3 && !s.Server(id).Removed():
				delete(s.running, id)
				delete(away, id)
				s.Admin().Remove(id, s.now)
			case kind == 4:
				s.now = s.now.Add(2 * time.Minute)
			}
			s.Commit()
			run(2)
		}
		maps.Copy(s.running, away)
		for s.Active() < scheme.Objects() {
			s.start(s.newFolder(), s.newFolder(), 0)
		}
		for calm, total := 0, 0; calm < 3; total++ {
			version := s.State().MapVersion
			for _, g := range s.Groups() {
				if s.EndAudit(g.Id, g.Losses); g.Salvager != 0 {
					s.must(s.Report(&wire.MemberRequest{Group: g.Id, Epoch: g.Epoch, Server: g.Salvager, Salvaged: true}, s.now))
				}
			}
			if run(1); s.State().MapVersion != version {
				calm = 0
			}
			if calm++; total > 200 {
				t.Fatalf("the map keeps changing after%s", trace)
			}
		}
		if sets := s.Sets(s.now); sets.Degraded > 0 || slices.ContainsFunc(s.Groups(), func(g *wire.Group) bool { return len(g.Holders()) != 1 }) {
			t.Fatalf("after%s the groups are %v", trace, s.Groups())
		}
	}
}

func checkSetStep(t *testing.T, s *site, was *wire.Group, trace string) {
	g := s.Group(was.Id)
	for _, id := range was.Members {
		if !slices.Contains(g.Members, id) && !slices.Contains(g.Leavers, id) && g.FormerOf(id) == nil && !s.Server(id).Removed() {
			t.Fatalf("after%s the copy on server %d is forgotten: {%v} became {%v}", trace, id, was, g)
		}
	}
	for _, id := range was.Absent {
		if slices.Contains(g.Leavers, id) && was.FormerOf(id) != nil {
			t.Fatalf("after%s an old copy leaves unasked: {%v} became {%v}", trace, was, g)
		}
	}
	caughtUp := func(id uint32) bool { return slices.Contains(was.Members, id) || was.Joiner(id) != nil }
	if len(was.Members) > 0 && len(g.Members) > 0 && !caughtUp(g.Primary()) && g.Losses == was.Losses {
		t.Fatalf("after%s an empty server leads with no audit: {%v} became {%v}", trace, was, g)
	}
}

func TestAServerThatJoinsAmidWritesHasAPartialCopy(t *testing.T) {
	s := newSite(t, "a b c d e f g")
	groups, err := s.PlaceSet(layout.DefaultPool, fourPlusTwo, 1, s.now)
	s.Commit()
	s.must(err)
	before := s.Epochs(groups)
	s.FenceGroups(groups, s.now)
	expect.Equal(t, "partial copies in a set at rest", s.HasPartialCopies(groups, before), false)

	s.must(s.Admin().Drain(&wire.DrainRequest{Server: s.Group(groups[0]).Primary()}))
	s.Steer(s.now)
	s.Commit()
	expect.Equal(t, "joiners", len(s.Group(groups[0]).Joiners), 1)
	expect.Equal(t, "partial copies of writes from before the join", s.HasPartialCopies(groups, before), true)
	expect.Equal(t, "of those since", s.HasPartialCopies(groups, s.Epochs(groups)), false)
	s.settle()
	expect.Equal(t, "partial copies once it has caught up", s.HasPartialCopies(groups, before), false)
}
