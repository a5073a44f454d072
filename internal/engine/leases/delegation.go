package leases

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// A Delegation is an [Inode] as far as it concerns the changes that the client answers by itself.
// While some of those are not durable, the inode's Meta is what they are predicted to make of it,
// and the lease is kept.
type Delegation Inode

// Delegation returns that side of the inode.
func (in *Inode) Delegation() *Delegation { return (*Delegation)(in) }

// Usable reports whether the lease is a delegation under which a change may begin.
func (d *Delegation) Usable() bool { return d.delegated && d.release == nil && d.invalidating == 0 }

// Alone reports whether it is also the only lease on the inode, so that its names may be taken away.
func (d *Delegation) Alone() bool { return d.Usable() && d.alone }

// Shared reports whether it is that of a folder in which other clients make changes too.
func (d *Delegation) Shared() bool { return d.delegated && d.lease.Shared() }

// Unborn reports whether the server has yet to show an inode that this client has made.
func (d *Delegation) Unborn() bool { return d.meta != nil && d.meta.Version == 0 }

// Granted reports whether the server has granted the lease, as it has not for an inode that an intent made.
func (d *Delegation) Granted() bool { return d.seq != 0 }

// Adopt gives an inode that an intent makes the delegation that it is born with.
func (d *Delegation) Adopt(born *wire.Inode) {
	d.meta = proto.CloneOf(born)
	d.meta.Version = 0 // so that any view replaces it
	d.lease, d.delegated, d.alone, d.sharedAt = wire.Lease_LEASE_EXCLUSIVE, true, true, time.Now()
	d.owner.Activate()
}

// Predict replaces what Meta returns, until it is called with nil. Nothing is predicted of a
// shared folder, whose counts and times others change too.
func (d *Delegation) Predict(n *wire.Inode) {
	if n == nil || !d.Shared() {
		d.predicted = n
	}
}

// RaiseMapVersion takes the version of a view that has shown where a new file's objects go.
func (d *Delegation) RaiseMapVersion(version uint64) { d.mapVersion = max(d.mapVersion, version) }
