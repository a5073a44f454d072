package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A site is a cluster whose servers do at once whatever the map asks of them.
type site struct {
	*Cluster
	t   *testing.T
	now time.Time
	// running has the heartbeat of each server that runs.
	running map[uint32]*wire.BeatRequest
	folders int
}

// newSite starts a server at each place, which is written as domain/host or as a host alone.
// A pool and a colon may come first.
func newSite(t *testing.T, places string) *site {
	s := &site{t: t, now: time.Unix(1e9, 0), running: map[uint32]*wire.BeatRequest{}}
	s.Cluster = New(Timing(10*time.Second), time.Minute, State{NextServer: 1, NextGroup: 1}, Records{}, s.now)
	s.add(places)
	return s
}

func (s *site) add(places string) {
	for place := range strings.FieldsSeq(places) {
		s.start(place, s.newFolder(), 0)
	}
	s.settle()
}

func (s *site) newFolder() string {
	s.folders++
	return fmt.Sprint("folder", s.folders)
}

func (s *site) start(place, folder string, replace uint32) {
	s.t.Helper()
	var pool string
	if before, after, ok := strings.Cut(place, ":"); ok {
		pool, place = before, after
	}
	domain, host, named := strings.Cut(place, "/")
	if !named {
		host = domain
	}
	disk := &wire.Disk{Total: 1 << 40, Available: 1 << 40}
	admitted, err := s.Register(&wire.RegisterRequest{
		Server: &wire.Server{Addr: folder + ":1", Folder: folder, Domain: domain, Host: host, Pool: pool}, Replace: replace, Disk: disk, Ready: true, Started: true,
	}, s.now)
	if s.Commit(); err != nil {
		s.t.Fatal(err)
	}
	s.running[admitted.Server] = &wire.BeatRequest{Id: admitted.Server, Folder: folder, Disk: disk}
}

// second lets one pass, and reports whether the map has changed.
func (s *site) second() bool {
	s.t.Helper()
	s.now = s.now.Add(time.Second)
	before := s.State().MapVersion
	for id, beat := range s.running {
		beat.MapVersion, beat.Left = before, nil
		for _, g := range s.Groups() {
			if slices.Contains(g.Leavers, id) {
				beat.Left = append(beat.Left, g.Id)
			}
		}
		s.must(s.Heartbeat(beat, s.now))
	}
	for _, g := range s.Groups() {
		if len(g.Joiners) > 0 && s.running[g.Joiners[0].Server] != nil && s.running[g.Primary()] != nil {
			s.must(s.Report(&wire.MemberRequest{Group: g.Id, Epoch: g.Epoch, Server: g.Joiners[0].Server, CaughtUp: true}, s.now))
		}
	}
	s.Steer(s.now)
	s.Commit()
	return s.State().MapVersion != before
}

// settle returns once the map has stayed the same for longer than it takes to give a server up.
func (s *site) settle() {
	s.t.Helper()
	for calm, total := 0, 0; calm < 70; total++ {
		if calm++; s.second() {
			calm = 0
		}
		if total > 1000 {
			s.t.Fatal("the map keeps changing")
		}
	}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// fill makes the groups of a file that is striped over all servers.
func (s *site) fill(copies int) {
	s.t.Helper()
	_, _, err := s.Place(layout.Layout{Copies: copies, StripeCount: s.Active()}, 0, s.now)
	s.Commit()
	s.must(err)
}

// want checks how many groups have all their copies in one of several domains, and that none is worse off.
func (s *site) want(least, most uint32) {
	s.t.Helper()
	if h := s.Health(s.now); h.Groups == 0 || h.Crowded+h.Degraded > 0 || h.InOneDomain < least || h.InOneDomain > most {
		s.t.Errorf("want %d to %d groups in one domain, and none on one host or degraded: %v", least, most, h)
	}
	for _, g := range s.Groups() {
		hosts := map[string]bool{}
		for _, id := range g.Members {
			hosts[s.Server(id).Host] = true
		}
		if len(hosts) != int(g.Copies) {
			s.t.Errorf("group %d is on the hosts %v", g.Id, hosts)
		}
	}
}

func (s *site) rebalance() {
	s.t.Helper()
	bytes := map[uint32]int64{}
	for _, g := range s.Groups() {
		bytes[g.Id] = 1 << 30
	}
	_, err := s.Admin().Rebalance(bytes, s.now)
	s.Commit()
	s.must(err)
	s.settle()
}

func TestNewCopiesAreAsFarApartAsTheyCanBe(t *testing.T) {
	for places, copies := range map[string]int{
		"r/a r/a r/b r/b":                 2,
		"r/a r/a r/a r/b":                 2,
		"r/a r/a r/b r/b r/c r/c":         3,
		"r/a r/b q/c q/d":                 2,
		"r/a r/b q/c":                     2,
		"r/a r/a r/b r/b q/c q/c":         2,
		"r/a r/a r/b r/b q/c q/c q/d q/d": 3,
		"r/a r/b q/c q/d p/e p/f":         2,
		"a a a a a b":                     2,
		"r/a a b":                         2,
	} {
		t.Run(places, func(t *testing.T) {
			s := newSite(t, places)
			s.fill(copies)
			s.want(0, 0)
			if s.second() {
				t.Error("copies move as soon as they are made")
			}
		})
	}
}

func TestStripesTakeDomainsAndHostsInTurn(t *testing.T) {
	var got []string
	for _, server := range newSite(t, "r/a r/a r/b r/b q/c q/c q/d q/d").arranged().pools.everywhere.spread {
		got = append(got, server.Host)
	}
	if got := strings.Join(got, ""); got != "cadbcadb" {
		t.Errorf("the hosts come in the order %s", got)
	}
}

func TestCopiesStayApartThroughHealingDrainAndRebalance(t *testing.T) {
	for _, places := range []string{"r/a r/a r/a r/b r/b r/b", "r/a r/a r/b r/b q/c q/c q/d q/d"} {
		s := newSite(t, places)
		s.fill(2)
		delete(s.running, 1)
		s.settle()
		s.want(0, 0)

		s.must(s.Admin().Drain(&wire.DrainRequest{Server: 6}))
		s.settle()
		if s.want(0, 0); s.Load(s.Server(6), s.now) > 0 {
			t.Error("the drain has not ended")
		}

		s.add("r/a")
		s.rebalance()
		if servers := s.Servers(); s.Load(servers[len(servers)-1], s.now) == 0 {
			t.Error("the rebalance has moved nothing")
		}
		s.want(0, 0)
	}
}

func TestASmallDomainTakesOnlyItsPart(t *testing.T) {
	s := newSite(t, "r/a r/a r/a r/b r/b r/b r/c r/c")
	s.fill(2)
	s.add("q/d")
	// One disk of nine takes 1.6 ninths of the 128 copies.
	if got := s.Load(s.Server(9), s.now); got != 22 {
		t.Errorf("the new disk has %d copies of the 64 groups", got)
	}
	s.want(42, 42)
	s.add("q/d q/e q/e")
	s.want(0, 0)

	// The same goes for groups that are made when the disk is there.
	s = newSite(t, "r/a r/a r/a r/b r/b r/b r/c r/c q/d")
	s.fill(2)
	s.settle()
	s.want(47, 47)
}

func TestRebalanceRelievesADomainThatHasShrunk(t *testing.T) {
	s := newSite(t, "r/a r/b q/c")
	s.fill(2)
	s.add("r/a r/a r/b r/b r/d r/d")
	s.want(0, 0)
	s.rebalance()
	// It is left with 1.6 ninths of the 48 copies.
	s.want(16, 16)
}

func TestCopiesLeaveAHostForAnotherInTheirDomain(t *testing.T) {
	s := newSite(t, "r/a r/a r/a r/a")
	s.fill(2)
	if h := s.Health(s.now); h.Crowded != 32 {
		t.Errorf("on one host: %v", h)
	}
	s.add("r/b")
	s.want(0, 0)
}

func TestReplacementKeepsTheDomain(t *testing.T) {
	s := newSite(t, "r/a b")
	start := func(id uint32, place, folder, want string) {
		t.Helper()
		delete(s.running, id)
		s.settle()
		if s.start(place, folder, id); s.Server(id).Domain != want {
			t.Errorf("started at %s, server %d is in the domain %s, want %s", place, id, s.Server(id).Domain, want)
		}
	}
	start(1, "a", "new", "r")
	start(1, "a", "new", "r")
	start(1, "c", "newer", "r")
	start(1, "q/c", "newer", "q")
	start(1, "c", "newer", "c")
	start(2, "d", "other", "d")
	// These two are as the first release registers.
	start(2, "r/", "other", "r")
	start(2, "d", "another", "r")
	start(2, "host-3c1b7cc0/", "another", "host-3c1b7cc0")
	start(2, "e", "last", "e")
}
