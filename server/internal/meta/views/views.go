// Package views makes the views of inodes that replies carry. It decides which lease, which delegation
// and which quota grant come with each, and records those for the caller's session.
package views

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Granter makes the views of one namespace. A lease is in the session's table before its view is
// returned, and leaves it again if the attempt fails.
//
// Its methods run within an attempt, and so under the DB's lock.
type Granter struct {
	Quotas  *quota.Quotas
	Cluster interface{ Super() *records.Super }
	// Keyspace says whether the store is full.
	Keyspace txn.Keyspace
	// Damaged reports whether some bytes of a file are lost, or may be.
	Damaged func(*files.Tx, *wire.Inode) bool
}

// Current returns a view whose attributes are up to date, and recalls what it must for
// that. A regular file always comes with a lease that allows reading, and with its inline content.
func (g *Granter) Current(tx *files.Tx, n *wire.Inode, want wire.Want, named bool) (*wire.View, error) {
	if !n.IsRegular() {
		if want != wire.Want_WANT_ATTRS {
			return nil, syscall.EINVAL
		}
		return g.Free(tx, n, named), nil
	}
	n, err := prepare(tx, n, want)
	if err != nil {
		return nil, err
	}
	data, err := tx.Inodes.InlineData(n)
	if err != nil {
		return nil, err
	}
	// Inline content must be moved to objects, by a writer, before it is shared. The
	// writer of an append-only file must know where it ends, and so can't share it.
	granted, err := tx.Call.Acquire(n.Ino, want, len(data) == 0 && n.Flags == 0)
	if err == nil {
		err = tx.Settle(n)
	}
	if err != nil {
		return nil, err
	}
	view := g.Grant(tx, n, granted, named)
	switch {
	case granted == wire.Lease_LEASE_SHARED_WRITE:
		n.Inline = false
		tx.BeginWriting(n, wire.Writing_WRITING_SHARED)
	case want >= wire.Want_WANT_WRITE && !n.Inline:
		tx.BeginWriting(n, wire.Writing_WRITING_EXCLUSIVE)
	}
	if n.Inline {
		view.Data = data
		view.Spill = view.Spill || want == wire.Want_WANT_WRITE && tx.Call.Contended(n.Ino)
	}
	return view, nil
}

// prepare does what snapshots need before a file is shown, and returns the file as it then is.
func prepare(tx *files.Tx, n *wire.Inode, want wire.Want) (*wire.Inode, error) {
	if want >= wire.Want_WANT_WRITE {
		return n, tx.History().Barrier.Pass(tx.Tx, n)
	}
	live, err := tx.Behind(n)
	if live == nil {
		return n, err
	}
	if err := tx.Settle(live); err != nil {
		return nil, err
	}
	tx.Commit()
	return tx.Inodes.Read(n.Ino)
}

// behind is true too where that is not known.
func behind(tx *files.Tx, n *wire.Inode) bool {
	live, err := tx.Behind(n)
	return live != nil || err != nil || tx.Abandoned(n)
}

// Free returns a view with whatever lease is free. Unless that lease caches, the size and
// mtime of a regular file may be behind.
func (g *Granter) Free(tx *files.Tx, n *wire.Inode, named bool) *wire.View {
	free := tx.Call.Free(n.Ino)
	if free == wire.Lease_LEASE_READ && behind(tx, n) && tx.Call.Lease(n.Ino) != free {
		free = wire.Lease_LEASE_HOLD
	}
	return g.Grant(tx, n, free, named)
}

// Bare returns a view that comes with no lease.
func (g *Granter) Bare(tx *files.Tx, n *wire.Inode) *wire.View {
	return g.Grant(tx, n, wire.Lease_LEASE_NONE, false)
}

// Grant returns a view with that lease. named says that the caller learns one of the inode's names with it.
func (g *Granter) Grant(tx *files.Tx, n *wire.Inode, granted wire.Lease, named bool) *wire.View {
	view := &wire.View{Inode: n, Lease: granted, MapVersion: g.Cluster.Super().MapVersion, Damaged: g.Damaged(tx, n)}
	g.addQuotaGrant(tx, view, n)
	if view.Seq = tx.Call.Grant(n.Ino, granted, named); granted != wire.Lease_LEASE_NONE {
		view.Busy, view.OpenForWriting = tx.Call.Busy(n.Ino), n.IsRegular() && tx.Call.OthersMayBeWriting(n.Ino)
		// A commit can't be refused, so a full store sends the writer to the I/O servers.
		view.Spill = n.Inline && granted.Writes() && g.Keyspace.Full()
		tx.Call.Delegations().Describe(view)
	}
	return view
}

// OfCommitted returns a view that grants nothing, and tells a sharing writer whether it still has company.
func (g *Granter) OfCommitted(tx *files.Tx, n *wire.Inode) *wire.View {
	view := g.Bare(tx, n)
	view.Busy = tx.Call.SharedWithOthers(n.Ino)
	return view
}
