package placement

import (
	"cmp"
	"syscall"
	"testing"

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

func TestAPartOfASetThatDoesNotFitOnAnotherHostStays(t *testing.T) {
	s := newSite(t, "a a b")
	s.fillSets(layout.DefaultPool, twoPlusOne)
	s.start("c", s.newFolder(), 0)
	s.overflow()
	s.wantSpread(3, 2)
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
