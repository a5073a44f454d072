package leases

import (
	"iter"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// Versions and seqs only rise within a session. Between two, the metadata may have
// been restored from a backup, and then anything may have gone back. So the end of a
// session leaves nothing that a later view is compared with, and no reply that was
// meant for it reaches the cache.

// A staleness is why an inode's metadata must give way to the next view, whatever its version.
type staleness uint8

const (
	trusted staleness = iota
	fromLostSession
	fromBeforeRestore
)

// compare says what has become of a file, given the first metadata that a new session shows.
func (s staleness) compare(old, now *wire.Inode) (replaced, wentBack bool) {
	switch {
	case old == nil:
		return false, false
	case old.Btime != now.Btime:
		return true, false
	}
	return false, now.Version < old.Version || s == fromBeforeRestore && now.Ctime != old.Ctime
}

// Reclaim returns the lease to claim from a server that has restarted, or nil.
func (m *Manager) Reclaim(in *Inode) *wire.Held {
	lease, delegated := in.lease, in.delegated
	if in.release != nil {
		lease, delegated = in.release.from, in.release.delegated
		in.release.reclaimed = true
	}
	if lease == wire.Lease_LEASE_NONE {
		return nil
	}
	in.reclaimed = in.lease.Writes()
	_, writers := in.owner.Opens()
	return &wire.Held{Ino: in.ino, Lease: lease, Seq: in.seq, Open: writers > 0, Running: in.owner.Running(), Delegated: delegated, Pass: in.credentials.Pass()}
}

// LoseAll drops the leases of a session that has ended, and has the kernel's caches
// cleared in the background. From then on each inode takes any view.
func (m *Manager) LoseAll(inodes iter.Seq[*Inode]) {
	m.floor = 0
	var cached []*Inode
	for in := range inodes {
		if in.lease.Caches() {
			in.invalidating++
			cached = append(cached, in)
		}
		// A release may be waiting for a page whose read now needs a new lease.
		in.release = nil
		in.downgrade(wire.Lease_LEASE_NONE)
		in.staleness = max(in.staleness, fromLostSession)
		in.seq, in.void, in.newest = 0, 0, 0
		if in.credentials != nil {
			in.credentials.seq = 0
		}
	}
	m.mon.Background(func() { m.invalidateKernel(cached) })
}

// invalidateKernel clears the kernel's caches of inodes whose leases were lost.
func (m *Manager) invalidateKernel(inodes []*Inode) {
	kernel := m.kernel
	for _, in := range inodes {
		drop := func() {
			paged := in.paged
			m.mon.Unlocked(func() {
				kernel.DropAttrs(in.ino)
				if paged {
					kernel.DropPages(in.ino, 0, 0)
				}
			})
			in.invalidating--
			in.changed.Fire()
		}
		if in.paged {
			// This can wait for a read, which must not hold up other files.
			m.mon.Background(drop)
		} else {
			drop()
		}
	}
}

// NoteRestore records, between two sessions, that the metadata was restored from a backup.
func (m *Manager) NoteRestore(inodes iter.Seq[*Inode]) {
	for in := range inodes {
		in.staleness = fromBeforeRestore
	}
}

// noteRollback ends the session if a view is later than all others of its inode, and
// yet shows an older version. A folder's view may do that, unless it can be cached.
func (m *Manager) noteRollback(in *Inode, view *wire.View) {
	server := m.config.Server
	later := view.Seq > max(in.newest, server.Base()) && (view.Lease.Caches() || view.Inode.IsRegular())
	if later && in.staleness == trusted && view.Inode.Version < in.meta.GetVersion() {
		m.config.Log.Warn("the metadata has gone back in time: dropping all that was cached", zap.Uint64("inode", in.ino))
		server.Lose(server.Current())
	}
}
