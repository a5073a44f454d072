package leases

import "github.com/pfs/pfs/internal/wire"

// An Inherited is an [Inode] as a client takes it over from its predecessor, before any call.
type Inherited Inode

// Inherited returns that side of the inode.
func (in *Inode) Inherited() *Inherited { return (*Inherited)(in) }

// Outline stands in for the metadata until the first view. It needs only the number, the type and
// the time of birth.
func (in *Inherited) Outline(n *wire.Inode, paged, restored bool) {
	// The kernel may not have been told the latest size.
	in.meta, in.paged, in.lapses, in.staleness = n, paged, 1, fromLostSession
	if restored {
		in.staleness = fromBeforeRestore
	}
}

// Hold takes a hold that comes with no view.
func (in *Inherited) Hold(held *wire.Held) {
	in.lease, in.seq, in.newest = wire.Lease_LEASE_HOLD, held.Seq, held.Seq
	if held.Pass != nil {
		in.credentials = &Credentials{pass: held.Pass, seq: held.Seq}
	}
}

// Settle follows the inode's view or hold, if it got one. It has the kernel drop the pages that no
// lease covers. The server may cut a file that was being written, as after its own restart.
func (in *Inherited) Settle() {
	if in.reclaimed = in.lease.Writes(); in.paged && !in.lease.Caches() {
		in.invalidating++
		in.m.mon.Background(func() { in.m.invalidateKernel([]*Inode{(*Inode)(in)}) })
	}
}

// Reporting reports whether the server has yet to hear of some release.
func (m *Manager) Reporting() bool { return m.reporting > 0 }
