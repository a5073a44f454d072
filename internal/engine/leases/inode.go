package leases

import (
	"cmp"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// An Inode is one inode's metadata and lease. The monitor's mutex guards it.
//
//   - Within a session the metadata's version only rises.
//   - The lease is never stronger than the server believes. A grant that a recall or a
//     release has overtaken does not count.
//   - The lease is not weakened while a call is using it, unless the session is lost.
type Inode struct {
	m     *Manager
	owner Owner
	ino   uint64

	meta *wire.Inode // the newest that the server has shown; nil at first; replaced, never changed

	// predicted is what the client's intents will make of meta, or nil if it has none.
	predicted *wire.Inode
	// seq is that of the last grant. Grants up to void came too late, and newest
	// is the highest seq of any view.
	seq, void, newest uint64
	mapVersion        uint64    // as in the last grant
	sharedAt          time.Time // when the lease was granted, last known to have another writer, or used for an intent
	lapses            uint64
	credentials       *Credentials // nil with the cluster key

	users   users
	parked  []extent.Span // the pages of the reads that wait without the lease
	release *Release      // set while the lease is being given up
	// invalidating counts the drops of the kernel's caches that are still due after
	// a lost session.
	invalidating int
	changed      monitor.Signal

	lease     wire.Lease
	staleness staleness
	busy      bool
	// delegated and sole are as in the last grant, while the lease allows writing.
	delegated, sole bool
	// openForWriting is set if another client may have had the file open for writing at the last grant.
	openForWriting bool
	// reclaimed marks a write lease from before the server's restart. The server cuts such
	// a file to its size for the next client, and recalls no read lease for that.
	reclaimed bool
	// converting is as in the last view.
	converting bool
	acquiring  bool // a request for a lease is under way
	paged      bool
	removed    bool // a recall since the last grant was for the removal of the last name
}

// Ino returns the inode's number. It needs no mutex.
func (in *Inode) Ino() uint64 { return in.ino }

// Meta returns the inode as the server last showed it and with the client's intents, or nil. It
// must not be changed.
func (in *Inode) Meta() *wire.Inode { return cmp.Or(in.predicted, in.meta) }

// Shown is Meta without the intents.
func (in *Inode) Shown() *wire.Inode { return in.meta }

// Trusted reports whether Meta is free of the suspicion that a lost session casts on it.
func (in *Inode) Trusted() bool { return in.staleness == trusted }

// Held returns the lease.
func (in *Inode) Held() wire.Lease { return in.lease }

// Seq returns the seq of the last grant.
func (in *Inode) Seq() uint64 { return in.seq }

// MapVersion returns the oldest cluster map that I/O under the lease may use.
func (in *Inode) MapVersion() uint64 { return in.mapVersion }

// Busy reports whether the last grant said that other clients are writing the file.
func (in *Inode) Busy() bool { return in.busy }

// Lapses returns how often the inode was left without a lease that allows caching.
func (in *Inode) Lapses() uint64 { return in.lapses }

// Paged reports whether the kernel may have pages of the file.
func (in *Inode) Paged() bool { return in.paged }

// Removed reports whether the inode is known to have lost its last name.
func (in *Inode) Removed() bool { return in.meta != nil && (in.Meta().Nlink == 0 || in.removed) }

// Credentials returns what a user key must show of the inode, or nil.
func (in *Inode) Credentials() *Credentials { return in.credentials }

// Releasing reports whether the lease is being given up.
func (in *Inode) Releasing() bool { return in.release != nil }

// Invalidating reports whether the kernel may still cache something from a lost session.
func (in *Inode) Invalidating() bool { return in.invalidating > 0 }

// Idle reports whether nothing is under way that needs this state.
func (in *Inode) Idle() bool { return in.users.count == 0 && in.release == nil && in.invalidating == 0 }

// Changed returns the signal that fires when the lease, its users, or anything else that
// a call on this inode can wait for may have changed.
func (in *Inode) Changed() *monitor.Signal { return &in.changed }

// SharedAt returns when the lease was granted, or the file was last known to have another writer.
func (in *Inode) SharedAt() time.Time { return in.sharedAt }

// NoteShared records that the file has another writer now.
func (in *Inode) NoteShared() { in.sharedAt = time.Now() }

// An Update says what a view has changed, so that the caller can bring the rest up to date.
type Update struct {
	// NewMeta is set if the view's inode has replaced the one before.
	NewMeta bool
	// Replaced is set if the inode number now belongs to another file, and WentBack if
	// changes of the file have been undone. Only a restore from a backup does either.
	Replaced, WentBack bool
	// Granted is set if the view's grant counts, and NewGrant if it is also the latest.
	Granted, NewGrant bool
}

// Install takes a view of the inode.
func (in *Inode) Install(view *wire.View, now time.Time) (u Update) {
	in.m.noteRollback(in, view)
	in.newest, in.converting = max(in.newest, view.Seq), view.Converting
	if in.staleness != trusted {
		u.Replaced, u.WentBack = in.staleness.compare(in.meta, view.Inode)
		in.meta, in.staleness, u.NewMeta = view.Inode, trusted, true
	} else if view.Inode.Version > in.meta.GetVersion() {
		in.meta, u.NewMeta = view.Inode, true
	}
	base := in.m.config.Server.Base()
	if view.Pass != nil && view.Seq >= base {
		in.credentials = in.credentials.updated(view)
	} else if in.credentials != nil && !in.credentials.lapsed {
		// An answer from before a restart grants nothing, but its capabilities last as long as the session.
		in.credentials.takeCapabilities(view)
	}
	defer in.owner.Restate()
	if in.meta.Nlink == 0 || view.Lease > wire.Lease_LEASE_READ {
		in.owner.Activate()
	}
	if u.Granted = in.Counts(view); !u.Granted {
		if view.Lease != wire.Lease_LEASE_NONE && in.release != nil && view.Seq > base {
			in.seq = max(in.seq, view.Seq) // so that the release covers it
		}
		return u
	}
	if u.NewGrant = view.Seq > in.seq; u.NewGrant {
		if view.Lease != in.lease {
			in.sharedAt = now
		}
		in.lease, in.seq, in.mapVersion, in.busy = view.Lease, view.Seq, view.MapVersion, view.Busy
		in.removed, in.openForWriting, in.delegated, in.sole = false, view.OpenForWriting, view.Delegated, view.Sole
		in.changed.Fire()
	}
	return u
}

// Counts reports whether the view has a grant that no recall or release has overtaken.
func (in *Inode) Counts(view *wire.View) bool {
	return view.GetLease() != wire.Lease_LEASE_NONE && view.Seq > max(in.void, in.m.config.Server.Base()) && in.release == nil
}

// IsCurrent reports whether a view shows the inode as it is now, and the client will
// hear of the next change.
func (in *Inode) IsCurrent(view *wire.View) bool {
	return in.lease.Caches() && view.Lease.Caches() && in.Counts(view) && view.Inode.Version == in.meta.Version
}

// downgrade weakens the lease, and drops what may not be cached without it.
func (in *Inode) downgrade(lease wire.Lease) {
	in.lease, in.reclaimed, in.delegated = lease, false, in.delegated && lease.Writes()
	if lease == wire.Lease_LEASE_NONE && in.credentials != nil {
		in.credentials.lapsed = true
	}
	if !lease.Caches() {
		in.lapses++
		in.owner.Invalidate()
	}
	in.owner.Restate()
	in.changed.Fire()
}
