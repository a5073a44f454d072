// Package leases keeps each inode's metadata and the lease under which it is cached.
// It decides which grants count, lets reads and writes start under a lease, and takes
// the steps of giving one up, whether the server has recalled it or not.
//
// It does not know what else is cached under a lease. That belongs to each inode's
// [Owner], and to the [Kernel].
//
// A view is the server's account of one inode, and may carry a grant. Every view and
// recall has a seq, which rises, so that those which overtake each other on the network
// can be put in order.
package leases

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// A Server is the session with the metadata server, as [session.Client] keeps it.
type Server interface {
	Await(context.Context) (*session.Session, error)
	Current() *session.Session
	Base() uint64
	Lose(*session.Session)
	// Release is called without the mutex.
	Release(*wire.ReleaseRequest) error
}

// Config is what a Manager needs.
type Config struct {
	Server Server
	// UserKey is set if the client has a user's key, and not the cluster's.
	UserKey bool
	Log     *zap.Logger
	// Failures keeps a failure that repeats from filling the log.
	Failures *logonce.Set[string]
}

// A Manager has what the leases of all inodes share. The monitor's mutex guards it.
type Manager struct {
	mon    *monitor.Monitor
	config Config

	kernel Kernel
	// floor is the seq up to which grants are void for inodes that are not cached. It
	// keeps a late reply from bringing back the lease of an inode that was forgotten.
	floor   uint64
	closing bool
	// reporting counts the calls of Report that are under way, and reported fires as each ends.
	reporting int
	reported  monitor.Signal
	// gathered has the releases that wait for the next message of ReportWithOthers, by session.
	gathered map[*session.Session][]*wire.Held
}

// NewManager returns a manager with no kernel above it.
func NewManager(mon *monitor.Monitor, config Config) *Manager {
	return &Manager{mon: mon, config: config, kernel: NoKernel{}, gathered: map[*session.Session][]*wire.Held{}}
}

// Kernel returns the cache above the engine.
func (m *Manager) Kernel() Kernel { return m.kernel }

// DropAttrs has the kernel drop an inode's attributes. It lets go of the mutex.
func (m *Manager) DropAttrs(ino uint64) {
	kernel := m.kernel
	m.mon.Unlocked(func() { kernel.DropAttrs(ino) })
}

// SetKernel puts a cache above the engine.
func (m *Manager) SetKernel(k Kernel) { m.kernel = k }

// BeginClose refuses new uses of leases, except for the kernel's pages, which may still
// have to be written back. It reports false if it has been called before.
func (m *Manager) BeginClose() bool {
	first := !m.closing
	m.closing = true
	return first
}

// Init readies an inode that has just come into the cache.
func (m *Manager) Init(in *Inode, ino uint64, owner Owner) {
	in.m, in.owner, in.ino, in.void = m, owner, ino, m.floor
}

// Forget notes that an inode with no lease is leaving the cache.
func (m *Manager) Forget(in *Inode) { m.floor = max(m.floor, in.void, in.newest) }

// Report tells the server which leases are kept, as [Release.Finish] has returned them.
// Nil items are left out.
func (m *Manager) Report(s *session.Session, held ...*wire.Held) {
	req := &wire.ReleaseRequest{Session: s.ID}
	for _, kept := range held {
		if kept != nil {
			req.Leases = append(req.Leases, kept)
		}
	}
	if len(req.Leases) == 0 {
		return
	}
	var err error
	m.reporting++
	m.mon.Unlocked(func() { err = m.config.Server.Release(req) })
	m.reporting--
	m.reported.Fire()
	if err != nil && !m.mon.Stopped() {
		m.config.Server.Lose(s)
	}
}

// ReportWithOthers is Report for one of many releases. Those that come while a message is under
// way go together in the next.
func (m *Manager) ReportWithOthers(s *session.Session, kept *wire.Held) {
	waiting, sending := m.gathered[s]
	if m.gathered[s] = append(waiting, kept); sending {
		return
	}
	for len(m.gathered[s]) > 0 {
		held := m.gathered[s]
		m.gathered[s] = nil
		m.Report(s, held...)
	}
	delete(m.gathered, s)
}

// AwaitReports waits, for at most that long, until the server has heard of all releases.
func (m *Manager) AwaitReports(patience time.Duration) {
	for until := time.Now().Add(patience); m.reporting > 0; {
		if m.mon.WaitFor(m.mon.Life(), &m.reported, time.Until(until)) != nil {
			return
		}
	}
}
