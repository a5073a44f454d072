// Package kernelsize tells the kernel the sizes of open files that other clients have written.
//
// copy_file_range, sendfile and splice stop at the size that the kernel last saw, and never ask
// for a newer one. So once another client may have written an open file, the kernel has to be
// told: by the next such call that reaches the engine, or else by a poll.
package kernelsize

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

const (
	pollInterval = 500 * time.Millisecond
	// pollPause follows the refusal by a server of the first release.
	pollPause = 10 * time.Second
)

// Told says when the kernel was last told a file's size. The monitor's mutex guards it, and the
// zero value is that of a file which has just come into the cache.
type Told struct {
	lapses uint64 // the lease's count of them
}

// An Inode is a cached inode. It is called with the mutex, and only Refresh may let go of it.
type Inode interface {
	Lease() *leases.Inode
	Entry() *icache.Entry
	Told() *Told
	// Reading reports whether it is open for reading.
	Reading() bool
	Size() int64
	// Refresh brings the attributes up to date, and gets a read lease if it can.
	Refresh(context.Context) error
}

// untold reports whether the file may have grown since the kernel was last told.
func untold(n Inode) bool { return n.Told().lapses != n.Lease().Lapses() }

// A Server is the session with the metadata server, as [session.Client] keeps it.
type Server interface {
	Current() *session.Session
	// FindQuiet lets go of the mutex.
	FindQuiet(context.Context, *session.Session, []*wire.KnownSize) ([]uint64, error)
}

// Config is what a Watcher of a cache of T needs.
type Config[T comparable] struct {
	Cache *icache.Cache[T]
	// Inode returns an item of the cache as an Inode. Use returns an inode's item, which it adds
	// if it must.
	Inode  func(T) Inode
	Use    func(ino uint64) T
	Leases *leases.Manager
	Server Server
}

// A Watcher gets read leases back for the open files that have lost theirs, and tells the
// kernel their sizes. The monitor's mutex guards it.
//
//   - A size is told only while a lease that allows caching is in use, which keeps it true.
//   - A file is left alone while it is being written, so as not to slow the writer with recalls.
//   - One poll runs at a time.
type Watcher[T comparable] struct {
	mon      *monitor.Monitor
	config   Config[T]
	running  bool
	nextPoll time.Time
}

// NewWatcher returns a Watcher whose first poll is due.
func NewWatcher[T comparable](mon *monitor.Monitor, config Config[T]) *Watcher[T] {
	return &Watcher[T]{mon: mon, config: config}
}

// Tell is for a caller that is using the lease. It may let go of the mutex.
func (w *Watcher[T]) Tell(n Inode) {
	l := n.Lease()
	if !untold(n) || !l.Held().Caches() {
		return
	}
	n.Told().lapses = l.Lapses()
	kernel, ino, size := w.config.Leases.Kernel(), l.Ino(), n.Size()
	w.mon.Unlocked(func() { kernel.RaiseSize(ino, size) })
}

// StartIfDue does not wait for the poll.
func (w *Watcher[T]) StartIfDue(now time.Time) {
	if w.running || now.Before(w.nextPoll) {
		return
	}
	w.nextPoll = now.Add(pollInterval)
	var inos []uint64
	for item := range w.config.Cache.Active() {
		n := w.config.Inode(item)
		if l := n.Lease(); untold(n) && n.Reading() && l.Meta() != nil && l.Meta().IsRegular() && w.config.Leases.Kernel().Knows(l.Ino()) {
			inos = append(inos, l.Ino())
		}
	}
	if w.running = len(inos) > 0; w.running {
		w.mon.Background(func() {
			for batch := range slices.Chunk(inos, wire.MaxKnownSizes) {
				w.poll(batch)
			}
			w.running = false
		})
	}
}

func (w *Watcher[T]) poll(inos []uint64) {
	var none T
	var unleased []*wire.KnownSize
	for _, ino := range inos {
		item := w.config.Cache.Get(ino)
		if item == none {
			continue
		}
		if n := w.config.Inode(item); n.Lease().Held() == wire.Lease_LEASE_HOLD {
			unleased = append(unleased, &wire.KnownSize{Ino: ino, Size: n.Size()})
		} else {
			w.useAndTell(n)
		}
	}
	s := w.config.Server.Current()
	if s == nil || len(unleased) == 0 {
		return
	}
	quiet, err := w.config.Server.FindQuiet(w.mon.Life(), s, unleased)
	if wire.Unsupported(err) {
		w.nextPoll = time.Now().Add(pollPause)
	}
	for _, ino := range quiet {
		n := w.config.Inode(w.config.Use(ino))
		n.Entry().Pin()
		// If this fails, the next poll finds the file again.
		if n.Refresh(w.mon.Life()) == nil {
			w.useAndTell(n)
		}
		n.Entry().Unpin()
	}
}

func (w *Watcher[T]) useAndTell(n Inode) {
	if l := n.Lease(); !l.Releasing() && !l.UsedAlone() {
		l.UseHeld()
		w.Tell(n)
		l.Done()
	}
}
