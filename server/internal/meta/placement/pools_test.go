package placement

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// place returns the pool of a new file, and the servers of its groups.
func (s *site) place(l layout.Layout) string {
	s.t.Helper()
	placed, groups, err := s.Place(l, 0, s.now)
	s.Commit()
	s.must(err)
	var servers []uint32
	for _, id := range groups {
		servers = append(servers, s.Group(id).Members...)
	}
	return fmt.Sprint(wire.PoolNamed(placed.Pool), slices.Compact(slices.Sorted(slices.Values(servers))))
}

// wantHolders checks which servers have any part in the groups of a pool.
func (s *site) wantHolders(pool layout.Pool, want ...uint32) {
	s.t.Helper()
	var servers []uint32
	for _, g := range s.Groups() {
		if g.InPool() == pool {
			servers = slices.Concat(servers, g.Holders(), g.Leavers)
		}
	}
	expect.Equal(s.t, "the servers of pool "+string(pool), fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(servers)))), fmt.Sprint(want))
}

func (s *site) wantStranded(pool layout.Pool, some bool) {
	s.t.Helper()
	pools := s.Pools(s.now)
	p := pools[slices.IndexFunc(pools, func(p *wire.PoolStatus) bool { return p.Pool() == pool })]
	if p.Outside != p.Stranded || (p.Stranded > 0) != some {
		s.t.Errorf("the status is %v, and stranded groups are wanted: %v", p, some)
	}
}

func (s *site) restartAt(id uint32, place string) {
	s.t.Helper()
	s.start(place, s.running[id].Folder, 0)
	s.settle()
}

func (s *site) leaveRoom(bytes uint64, ids ...uint32) {
	for _, id := range ids {
		s.running[id].Disk = &wire.Disk{Total: 1 << 40, Available: bytes}
	}
	s.second()
}

func TestNewFilesKeepToTheirPool(t *testing.T) {
	s := newSite(t, "a b ssd:a ssd:b hdd:c")
	for text, want := range map[string]string{
		"":                            "default[1 2]",
		"pool=default copies=2":       "default[1 2]",
		"pool=ssd stripe_count=5":     "ssd[3 4]",
		"pool=ssd copies=3":           "ssd[3 4]",
		"pool=ssd spill=hdd":          "ssd[3 4]",
		"servers=4":                   "ssd[4]",
		"pool=hdd servers=3,4":        "hdd[5]",
		"servers=1,3":                 "default[1 2]",
		"pool=gone spill=hdd":         "hdd[5]",
		"pool=gone spill=default":     "default[1 2]",
		"pool=ssd spill=gone bands=2": "ssd[3 4]",
	} {
		var l layout.Layout
		s.must(l.UnmarshalText([]byte(text)))
		expect.Equal(t, "the place of "+text, s.place(l), want)
	}
	_, _, err := s.Place(layout.Layout{Pool: "sdd"}, 0, s.now)
	expect.Error(t, "an unknown pool", err, syscall.ENODEV)
	expect.Text(t, err.Error(), "pool sdd", "default, hdd, ssd")
}

func TestFilesWithNoPoolGoToTheLargestIfAllServersHaveOne(t *testing.T) {
	s := newSite(t, "fast:a slow:a slow:b")
	expect.Equal(t, "the place", s.place(layout.Layout{}), "slow[2 3]")
	_, _, err := s.Place(layout.Layout{Pool: layout.DefaultPool}, 0, s.now)
	expect.Error(t, "the default pool by name", err, syscall.ENODEV)

	stored := Records{Servers: s.Map().Servers, Groups: s.Groups()}
	for _, server := range s.Servers() {
		stored.Folders = append(stored.Folders, server.folder)
	}
	s.Cluster = New(s.Timing, s.healAfter, s.State(), stored, s.now)
	s.start("fast:a", s.running[1].Folder, 0)
	expect.Equal(t, "the place after a restart, when only the small pool has reported", s.place(layout.Layout{}), "slow[2 3]")
}

func TestALowPoolSpills(t *testing.T) {
	s := newSite(t, "ssd:a ssd:b hdd:a hdd:b tape:c")
	one, two := layout.Layout{Pool: "ssd", Spill: "hdd"}, layout.Layout{Pool: "ssd", Spill: "hdd", Copies: 2}
	s.leaveRoom(1<<20, 1)
	expect.Equal(t, "one copy with one disk full", s.place(one), "ssd[2]")
	expect.Equal(t, "two copies with one disk full", s.place(two), "hdd[3 4]")
	two.Spill = "tape"
	expect.Equal(t, "two copies, and one server to spill to", s.place(two), "ssd[1 2]")
	s.leaveRoom(1<<20, 2)
	expect.Equal(t, "with both full", s.place(one), "hdd[3 4]")
	expect.Equal(t, "with no spill", s.place(layout.Layout{Pool: "ssd"}), "ssd[1 2]")
	s.leaveRoom(1<<20, 3, 4)
	expect.Equal(t, "with all full", s.place(one), "ssd[1 2]")
}

func TestHealingDrainAndRebalanceKeepToThePool(t *testing.T) {
	s := newSite(t, "ssd:a ssd:b ssd:c d e")
	s.place(layout.Layout{Pool: "ssd", Copies: 2})
	delete(s.running, 3)
	s.settle()
	s.Admin().Remove(3, s.now)
	s.settle()
	s.wantHolders("ssd", 1, 2)
	expect.Equal(t, "the degraded groups", s.Health(s.now).Degraded, 0)

	expect.Error(t, "a drain below the copies", s.Admin().Drain(&wire.DrainRequest{Server: 2}), syscall.ERANGE)
	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 5})) // the other pool's copies are not its concern
	s.add("ssd:f g")
	s.rebalance()
	s.wantHolders("ssd", 1, 2, 6)
	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 2}))
	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 6, FewerCopies: true}))
	s.settle()
	s.wantHolders("ssd", 1)
	expect.Error(t, "the drain of the pool's last server", s.Admin().Drain(&wire.DrainRequest{Server: 1, FewerCopies: true}), syscall.ERANGE)
}

func TestAServerThatChangesPoolsKeepsItsCopiesUntilTheyHaveAPlace(t *testing.T) {
	s := newSite(t, "ssd:a ssd:b hdd:c")
	s.place(layout.Layout{Pool: "ssd", Copies: 2})
	s.restartAt(2, "hdd:b")
	wantKept := func() {
		t.Helper()
		s.wantHolders("ssd", 1, 2)
		s.wantStranded("ssd", true)
		s.want(0, 0)
	}
	wantKept()
	expect.Error(t, "its drain", s.Admin().Drain(&wire.DrainRequest{Server: 2}), syscall.ERANGE)
	s.add("ssd:a") // which is on the host of the other copy
	wantKept()
	s.start("ssd:d", s.newFolder(), 0)
	s.leaveRoom(1<<20, 5)
	s.settle()
	wantKept()
	s.leaveRoom(1<<39, 5)
	s.settle()
	s.wantHolders("ssd", 1, 5)
	s.wantStranded("ssd", false)
}

func TestTheGroupsOfAPoolThatIsGoneCanBeDrainedAndComeBack(t *testing.T) {
	s := newSite(t, "a ssd:b hdd:c")
	s.place(layout.Layout{Pool: "ssd"})
	s.restartAt(2, "hdd:b")
	s.wantHolders("ssd", 2)
	s.wantStranded("ssd", true)
	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 2}))
	s.settle()
	s.wantHolders("ssd", 3)
	s.add("ssd:d")
	s.wantHolders("ssd", 4)
	s.wantStranded("ssd", false)
}

func TestAReplacementInheritsThePool(t *testing.T) {
	s := newSite(t, "ssd:a b")
	delete(s.running, 1)
	s.settle()
	s.start("a", s.newFolder(), 1)
	var pools []string
	for _, place := range []string{"a", "default:a", "ssd:a", "a"} {
		s.restartAt(1, place)
		pools = append(pools, string(s.Server(1).InPool()))
	}
	expect.Equal(t, "its pools", strings.Join(pools, " "), "ssd default ssd default")
}

func TestOnlyServersThatAreUpCountForASpill(t *testing.T) {
	two := layout.Layout{Pool: "ssd", Spill: "hdd", Copies: 2}
	for name, c := range map[string]struct {
		down, full []uint32
		want       string
	}{
		"too few are up to spill to":            {[]uint32{4}, []uint32{1, 2}, "ssd"},
		"too few are up in its own pool":        {[]uint32{2}, nil, "hdd"},
		"too few are up in either":              {[]uint32{2, 4}, nil, "ssd"},
		"too few are up, but the other is full": {[]uint32{2}, []uint32{3}, "ssd"},
		"none is up in its own pool":            {[]uint32{1, 2, 4}, nil, "hdd"},
	} {
		s := newSite(t, "ssd:a ssd:b hdd:a hdd:b")
		s.leaveRoom(1<<20, c.full...)
		for _, id := range c.down {
			delete(s.running, id)
		}
		s.settle()
		expect.Equal(t, "the pool if "+name, s.place(two)[:3], c.want)
	}
}

// overflow lets every joiner fill its disk, fail, and delete what it has got. It returns once none is left.
func (s *site) overflow() {
	s.t.Helper()
	for range 1000 {
		s.now = s.now.Add(time.Second)
		for _, g := range s.Groups() {
			for _, j := range g.Joiners {
				full := proto.CloneOf(s.running[j.Server])
				full.Disk.Available = 0
				s.must(s.Heartbeat(full, s.now))
				s.must(s.Report(&wire.MemberRequest{Group: g.Id, Epoch: g.Epoch, Server: j.Server}, s.now))
			}
		}
		joining := func(g *wire.Group) bool { return len(g.Joiners) > 0 }
		for range 100 { // longer than any back-off
			if s.second(); slices.ContainsFunc(s.Groups(), joining) {
				break
			}
		}
		if !slices.ContainsFunc(s.Groups(), joining) {
			return
		}
	}
	s.t.Fatal("the disks are filled again and again")
}

func TestAGroupThatDoesNotFitStaysUntilThereIsClearlyMoreRoom(t *testing.T) {
	s := newSite(t, "ssd:a ssd:b ssd:c")
	s.place(layout.Layout{Pool: "ssd", Servers: []layout.ServerID{1}})
	s.leaveRoom(100<<30, 2, 3)
	s.start("hdd:a", s.running[1].Folder, 0)
	s.overflow()
	s.leaveRoom(110<<30, 2, 3)
	s.settle()
	s.wantHolders("ssd", 1)
	s.wantStranded("ssd", true)
	s.leaveRoom(200<<30, 3)
	s.settle()
	s.wantHolders("ssd", 3)
}

func TestACopyThatDoesNotFitOnAnotherHostStaysUntilARestart(t *testing.T) {
	s := newSite(t, "a a")
	s.fill(2)
	s.start("b", s.newFolder(), 0)
	s.overflow()
	s.wantHolders(layout.DefaultPool, 1, 2)
	s.restartAt(1, "a")
	s.want(0, 0)
}

func TestAnotherServerGetsATryThoughItHasNoMoreRoom(t *testing.T) {
	s := newSite(t, "a a")
	s.fill(2)
	s.start("b", s.newFolder(), 0)
	s.overflow()
	s.add("c")
	s.want(0, 0)
}

func TestAGroupIsOnlyTooLargeForWhatTheOthersHaveLeft(t *testing.T) {
	s := newSite(t, "a a")
	s.fill(2)
	s.start("b", s.newFolder(), 0)
	s.second()
	s.running[3].Disk = &wire.Disk{Total: 1 << 40, Available: 100 << 30}
	s.must(s.Heartbeat(s.running[3], s.now))
	first := s.Groups()[0]
	s.must(s.Report(&wire.MemberRequest{Group: first.Id, Epoch: first.Epoch, Server: 3, CaughtUp: true}, s.now))
	s.overflow()
	s.leaveRoom(200<<30, 3)
	s.settle()
	s.want(0, 0)
}

func TestTheLastServerOfAVacantPoolIsDrainedOntoOtherPools(t *testing.T) {
	s := newSite(t, "a ssd:b")
	s.place(layout.Layout{Pool: "ssd"})
	expect.Error(t, "the drain if another pool is vacant", s.Admin().Vacating(layout.DefaultPool).Drain(&wire.DrainRequest{Server: 2}), syscall.ERANGE)
	s.must(s.Admin().Vacating("ssd").Drain(&wire.DrainRequest{Server: 2}))
	s.settle()
	s.wantHolders("ssd", 1)
	s.must(s.Admin().CheckRemoval(&wire.RemoveServerRequest{Server: 2}, s.now))
	s.must(s.Admin().Drain(&wire.DrainRequest{Server: 2, Cancel: true}))
	s.settle()
	s.wantHolders("ssd", 2)
}
