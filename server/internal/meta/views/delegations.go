package views

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// clearPatience is how long a listing waits for other clients to let go of its files. Those that
// they still hold then are not delegated, so a frozen client delays nobody for long.
const clearPatience = 100 * time.Millisecond

// MayDelegate reports whether the caller could change an inode without asking. An intent can't
// be refused, so nothing may apply that only the server can check.
func (g *Granter) MayDelegate(tx *files.Tx, n *wire.Inode) bool {
	return tx.Call.Delegations().Wanted() && g.Cluster.Super().Format >= wire.IntentsFormat && !wire.InSnapshot(n.Ino) &&
		n.Flags == 0 && n.Parity == nil && n.Nlink > 0 && n.Writing == wire.Writing_WRITING_NONE && !g.Quotas.MayLimit(n)
}

// Delegate returns a view with a delegation under the lease that is offered. If there is none,
// the view has whatever lease is free.
func (g *Granter) Delegate(tx *files.Tx, n *wire.Inode, offer func(ino uint64) wire.Lease, named bool) *wire.View {
	offered := wire.Lease_LEASE_NONE
	if g.MayDelegate(tx, n) {
		offered = offer(n.Ino)
	}
	if offered == wire.Lease_LEASE_NONE {
		return g.Free(tx, n, named)
	}
	view := g.Grant(tx, n, offered, named)
	tx.Call.Delegations().Delegate(n.Ino)
	tx.Call.Delegations().Describe(view)
	return view
}

// OfChanged returns the view of a folder whose entries the caller has changed. The folder is
// delegated if the caller could answer the next change of that kind by itself.
func (g *Granter) OfChanged(tx *files.Tx, dir *wire.Inode, created bool) *wire.View {
	if created || dir.Layout.DurableAtFsync() {
		return g.Delegate(tx, dir, tx.Call.Delegations().OfferFolder, false)
	}
	return g.Free(tx, dir, false)
}

// OfNew returns the view of an inode that the caller has made in dir.
func (g *Granter) OfNew(tx *files.Tx, dir, n *wire.Inode) *wire.View {
	if offer := tx.Call.Delegations().OfferSole; (n.IsDir() || dir.Layout.DurableAtFsync()) && g.MayDelegate(tx, n) && offer(n.Ino) != wire.Lease_LEASE_NONE {
		return g.Delegate(tx, n, offer, true)
	}
	if n.IsRegular() {
		return g.Grant(tx, n, wire.Lease_LEASE_EXCLUSIVE, true)
	}
	return g.Grant(tx, n, wire.Lease_LEASE_READ, true)
}

// ClearForRemoval prepares the delegation of a page's files to a caller that is removing them one
// after another. A folder's name is not recalled on a guess, since that unmounts what is below it.
func (g *Granter) ClearForRemoval(tx *files.Tx, dir *wire.Inode, entries []*wire.Entry) error {
	if err := tx.Call.RecallInode(dir); err != nil {
		return err
	}
	var removable []*wire.Entry
	for _, entry := range entries {
		if entry.Type == syscall.S_IFREG || entry.Type == syscall.S_IFLNK {
			removable = append(removable, entry)
		}
	}
	return tx.Call.Delegations().Clear(dir.Ino, removable, clearPatience)
}
