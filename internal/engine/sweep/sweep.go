// Package sweep does what depends on time: it commits old changes, gives up leases that are no
// longer needed, and holds the cache of inodes to its size.
//
// It decides which lease goes and when. Package leases takes the steps.
package sweep

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// Interval is the time between sweeps, unless very many files are open.
	Interval = 50 * time.Millisecond
	// A sweep holds the mutex while it looks at each open file. So with very many of those it
	// pauses for about ten times as long as that takes, up to a limit.
	pausePerInode, maxPause = 4 * time.Microsecond, 500 * time.Millisecond
)

// An Inode is a cached inode. It is called with the mutex, and only Save may let go of it.
type Inode interface {
	Lease() *leases.Inode
	Entry() *icache.Entry
	// Opens returns how many files are open on the inode.
	Opens() int
	// Named reports whether any cached entry leads to it.
	Named() bool
	// Dirty reports whether it has changes that are not committed, and Unsynced whether it has
	// writes that no sync has verified.
	Dirty() bool
	Unsynced() bool
	// Incomplete reports whether it may have lost writes.
	Incomplete() bool
	// CommitDue reports whether the changes have waited long enough. ScheduleCommit makes that false.
	CommitDue(now time.Time) bool
	ScheduleCommit()
	// Save commits the changes.
	Save(context.Context) error
	// ExpireAhead drops the read-ahead that nobody has come for, and DropAhead all of it.
	ExpireAhead(now time.Time)
	DropAhead()
	// Forget takes the inode, which has no lease, out of the cache.
	Forget()
}

// Config is what a Sweeper of a cache of T needs.
type Config[T comparable] struct {
	Cache *icache.Cache[T]
	// Inode returns an item of the cache as an Inode.
	Inode  func(T) Inode
	Leases *leases.Manager
	// Session returns the current session, or nil. Nothing is swept without one.
	Session func() *session.Session
	// Tick starts each sweep, for the other parts that have work which depends on time. It must
	// not let go of the mutex.
	Tick func(now time.Time)
	// SharingInterval is how soon a client that shares a file asks again, so that it can go back
	// to caching once the others have left.
	SharingInterval time.Duration
}

// A Sweeper is one client's goroutine for all that. Its methods need the monitor's mutex, unless
// they say otherwise.
//
//   - It never forgets an inode that is pinned, open or dirty, or whose lease is in use.
//   - It forgets an inode only together with its lease.
type Sweeper[T comparable] struct {
	mon    *monitor.Monitor
	config Config[T]
	wake   chan struct{}
}

// New returns a Sweeper that does nothing until Run.
func New[T comparable](mon *monitor.Monitor, config Config[T]) *Sweeper[T] {
	return &Sweeper[T]{mon: mon, config: config, wake: make(chan struct{}, 1)}
}

// EvictSoon is called when the cache is over its limit.
func (w *Sweeper[T]) EvictSoon() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run takes the mutex itself, and returns when the monitor stops.
func (w *Sweeper[T]) Run() {
	timer := time.NewTimer(Interval)
	defer timer.Stop()
	for wake := w.wake; ; {
		select {
		case <-w.mon.Life().Done():
			return
		case <-timer.C:
			w.mon.Lock()
			timer.Reset(pause(w.config.Cache.ActiveLen()))
			w.sweepActive(time.Now())
		case <-wake:
			w.mon.Lock()
		}
		// If open files alone fill the cache, each call would have them all looked at in vain.
		if wake = w.wake; !w.evict() {
			wake = nil
		}
		w.mon.Unlock()
	}
}

func pause(activeInodes int) time.Duration {
	return min(max(Interval, time.Duration(activeInodes)*pausePerInode), maxPause)
}

// idle reports whether nothing needs the inode.
func idle(n Inode) bool { return !n.Entry().Pinned() && n.Opens() == 0 && n.Lease().Idle() }

func (w *Sweeper[T]) sweepActive(now time.Time) {
	if w.config.Session() == nil {
		return
	}
	w.config.Tick(now)
	var unused, deleted []release
	for item := range w.config.Cache.Active() {
		n := w.config.Inode(item)
		n.ExpireAhead(now)
		w.renewCredentials(n)
		l := n.Lease()
		in, lease := l.Meta(), l.Held()
		resting := idle(n) && !n.Dirty() && now.Sub(n.Entry().UsedAt()) > Interval
		switch {
		case l.Releasing():
		case resting && l.Removed():
			// The kernel tells of every use of a regular file, but keeps the others open itself.
			if in.IsRegular() || !w.config.Leases.Kernel().Knows(l.Ino()) {
				deleted = append(deleted, beginRelease(n))
			}
		case lease == wire.Lease_LEASE_HOLD && in.IsRegular() && !n.Named() && n.Opens() == 0:
			// A closed file with no cached name may have been removed by another client,
			// and then nobody will ask for it back.
			if resting && (n.Unsynced() || n.Incomplete()) {
				l.GiveUp(wire.Lease_LEASE_NONE) // the inode stays, for a later sync or rename to check
			} else if resting {
				deleted = append(deleted, beginRelease(n))
			}
		case l.Delegation().Worthwhile(now) && !n.Dirty():
		case lease == wire.Lease_LEASE_EXCLUSIVE && in.IsDir() && !resting:
			l.GiveUp(wire.Lease_LEASE_READ)
		case resting && lease == wire.Lease_LEASE_EXCLUSIVE:
			// The next reader then needs no recall.
			unused = append(unused, beginRelease(n))
		case resting && lease == wire.Lease_LEASE_SHARED_WRITE, lease.Shared() && now.Sub(l.SharedAt()) > w.config.SharingInterval:
			l.GiveUp(wire.Lease_LEASE_HOLD)
		case n.CommitDue(now):
			w.saveSoon(n)
		case lease <= wire.Lease_LEASE_READ && n.Opens() == 0 && !l.Removed():
			n.DropAhead()
			w.config.Cache.Deactivate(item)
		}
	}
	w.releaseInBatches(unused, wire.Lease_LEASE_READ)
	w.releaseInBatches(deleted, wire.Lease_LEASE_NONE)
}

func (w *Sweeper[T]) renewCredentials(n Inode) {
	if w.config.Leases.BeginRenewal(n.Lease()) {
		n.Entry().Pin()
		w.mon.Background(func() {
			w.config.Leases.Renew(n.Lease())
			n.Entry().Unpin()
		})
	}
}

// saveSoon saves in the background. If that fails the changes stay, for the next
// fsync or close to try again and report.
func (w *Sweeper[T]) saveSoon(n Inode) {
	n.ScheduleCommit()
	n.Entry().Pin()
	w.mon.Background(func() {
		_ = n.Save(w.mon.Life())
		n.Entry().Unpin()
	})
}
