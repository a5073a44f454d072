package sweep

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/leases/leasestest"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

const cacheLimit, sharingInterval = 1000, time.Second

type fake struct {
	*leasestest.Client
	*Sweeper[*file]
	cache *icache.Cache[*file]
}

type file struct {
	f                                         *fake
	lease                                     leases.Inode
	entry                                     icache.Entry
	opens                                     int
	unnamed, dirty, unsynced, incomplete, due bool
}

func (n *file) Lease() *leases.Inode     { return &n.lease }
func (n *file) Entry() *icache.Entry     { return &n.entry }
func (n *file) Opens() int               { return n.opens }
func (n *file) Named() bool              { return !n.unnamed }
func (n *file) Dirty() bool              { return n.dirty }
func (n *file) Unsynced() bool           { return n.unsynced }
func (n *file) Incomplete() bool         { return n.incomplete }
func (n *file) CommitDue(time.Time) bool { return n.due }
func (n *file) ScheduleCommit()          { n.due = false }
func (n *file) ExpireAhead(time.Time)    {}
func (n *file) DropAhead()               {}
func (n *file) Forget()                  { n.f.cache.Remove(n.lease.Ino(), n, &n.entry) }

func (n *file) Save(context.Context) error {
	n.f.Note("save %d", n.lease.Ino())
	return nil
}

func withSweeper(t *testing.T, test func(*testing.T, *fake)) {
	leasestest.Run(t, func(t *testing.T, c *leasestest.Client) {
		f := &fake{Client: c, cache: icache.New[*file](cacheLimit)}
		f.Sweeper = New(c.Monitor, Config[*file]{
			Cache: f.cache, Inode: func(n *file) Inode { return n }, Leases: c.Leases,
			Session: c.Current, Tick: func(time.Time) {}, SharingInterval: sharingInterval,
		})
		test(t, f)
	})
}

func (f *fake) add(ino uint64, lease wire.Lease, n *file) *file {
	n.f = f
	f.Init(&n.lease, ino)
	n.lease.Install(f.View(&wire.Inode{Ino: ino, Mode: syscall.S_IFREG, Nlink: 1, Version: 1}, lease), time.Now())
	f.cache.Add(ino, n, &n.entry)
	f.cache.Touch(&n.entry)
	return n
}

func TestWhatBecomesOfALeaseInTime(t *testing.T) {
	for name, c := range map[string]struct {
		lease     wire.Lease
		file      *file
		calls     string
		forgotten bool
	}{
		"closed after a write":      {wire.Lease_LEASE_EXCLUSIVE, &file{}, "release 7:READ", false},
		"open":                      {wire.Lease_LEASE_EXCLUSIVE, &file{opens: 1}, "", false},
		"with old changes":          {wire.Lease_LEASE_EXCLUSIVE, &file{dirty: true, due: true}, "save 7", false},
		"shared for long":           {wire.Lease_LEASE_SHARED_WRITE, &file{opens: 1}, "release 7:HOLD", false},
		"maybe removed":             {wire.Lease_LEASE_HOLD, &file{unnamed: true}, "release 7:NONE", true},
		"maybe removed, incomplete": {wire.Lease_LEASE_HOLD, &file{unnamed: true, incomplete: true}, "release 7:NONE", false},
		"maybe removed, unsynced":   {wire.Lease_LEASE_HOLD, &file{unnamed: true, unsynced: true}, "release 7:NONE", false},
	} {
		t.Run(name, func(t *testing.T) {
			withSweeper(t, func(t *testing.T, f *fake) {
				f.cache.Activate(f.add(7, c.lease, c.file))
				f.Monitor.Go(f.Run)
				f.Pass(2 * sharingInterval)
				f.WantCalls(t, c.calls)
				expect.Equal(t, "forgotten", f.cache.Get(7) == nil, c.forgotten)
			})
		})
	}
}

func TestEvictsTheOldestThatNothingNeeds(t *testing.T) {
	withSweeper(t, func(t *testing.T, f *fake) {
		pinned := &file{}
		pinned.entry.Pin()
		for i, n := range []*file{{opens: 1}, {dirty: true}, pinned, {}, {}, {}} {
			f.cache.SetWeight(&f.add(uint64(i+1), wire.Lease_LEASE_READ, n).entry, cacheLimit/5)
		}
		expect.Equal(t, "enough was found", f.evict(), true)
		f.WantCalls(t, "release 4:NONE 5:NONE")
		expect.Equal(t, "inodes left", f.cache.Len(), 4)
	})
}

func TestReleasesAheadOnlyWhatHasRested(t *testing.T) {
	withSweeper(t, func(t *testing.T, f *fake) {
		for i, n := range []*file{{}, {opens: 1}, {dirty: true}, {}} {
			f.add(uint64(i+1), wire.Lease_LEASE_READ, n)
		}
		f.Pass(2 * RestTime)
		f.add(5, wire.Lease_LEASE_READ, &file{})
		f.ReleaseAhead(func(offer func(*file) bool) {
			for n := range f.cache.Oldest() {
				offer(n)
			}
		})
		f.Pass(0)
		f.WantCalls(t, "release 1:NONE 4:NONE")
	})
}

func TestSweepsLeaveTheMutexToCallsWhenManyFilesAreOpen(t *testing.T) {
	for open, want := range map[int]time.Duration{1000: Interval, 80_000: 320 * time.Millisecond, 1 << 20: maxPause} {
		if got := pause(open); got != want {
			t.Errorf("with %d open files the pause is %v, want %v", open, got, want)
		}
	}
	withSweeper(t, func(t *testing.T, f *fake) {
		n := f.add(7, wire.Lease_LEASE_READ, &file{opens: 1})
		if !f.evict() {
			t.Error("a cache that fits has too little to evict")
		}
		if f.cache.SetWeight(&n.entry, 2*cacheLimit); f.evict() {
			t.Error("a cache that an open file fills would be searched again at once")
		}
	})
}
