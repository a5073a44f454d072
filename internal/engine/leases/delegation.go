package leases

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// delegationLife is how long a delegation is kept with no change under it, or a shared one with no company.
const delegationLife = time.Second

// A Delegation is an [Inode] as far as it concerns the changes that the client answers by itself.
// While some of those are not durable, the inode's Meta is what they are predicted to make of it,
// and the lease is kept.
type Delegation Inode

// Delegation returns that side of the inode.
func (in *Inode) Delegation() *Delegation { return (*Delegation)(in) }

// Usable reports whether the lease is a delegation under which a change may begin.
func (d *Delegation) Usable() bool {
	return d.delegated && d.release == nil && d.invalidating == 0 && !d.m.closing
}

// Sole reports whether it is also the only lease on the inode, so that its names may be taken away.
func (d *Delegation) Sole() bool { return d.Usable() && d.sole }

// Shared reports whether it is that of a folder in which other clients make changes too.
func (d *Delegation) Shared() bool { return d.delegated && d.lease.Shared() }

// Unborn reports whether the server has yet to show an inode that this client has made.
func (d *Delegation) Unborn() bool { return d.meta != nil && d.meta.Version == 0 }

// Worthwhile reports whether the delegation is likely to serve for another change. One that is
// kept in vain holds others up if the client dies. And a file that an intent has made, for which
// there is no grant, is more likely to be read elsewhere.
func (d *Delegation) Worthwhile(now time.Time) bool {
	return d.Usable() && now.Sub(d.sharedAt) < delegationLife && (d.seq != 0 || d.meta.IsDir())
}

// Adopt gives an inode that an intent makes the delegation that it is born with.
func (d *Delegation) Adopt(born *wire.Inode) {
	d.meta = proto.CloneOf(born)
	d.meta.Version = 0 // so that any view replaces it
	d.lease, d.delegated, d.sole, d.sharedAt = wire.Lease_LEASE_EXCLUSIVE, true, true, time.Now()
	d.owner.Activate()
}

// Predict replaces what Meta returns, until it is called with nil. Nothing is predicted of a
// shared folder, whose counts and times others change too.
func (d *Delegation) Predict(n *wire.Inode) {
	switch {
	case n == nil:
		d.predicted = nil
	case !d.Shared():
		d.predicted, d.sharedAt = n, time.Now()
	}
}

// RaiseMapVersion takes the version of a view that has shown where a new file's objects go.
func (d *Delegation) RaiseMapVersion(version uint64) { d.mapVersion = max(d.mapVersion, version) }
