package ops

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// clearPatience is how long a listing waits for other clients to let go of its files. Those that
// they still hold then are not delegated, so a frozen client delays nobody for long.
const clearPatience = 100 * time.Millisecond

// mayDelegate reports whether the caller could change an inode without asking. An intent can't
// be refused, so nothing may apply that only the server can check.
func (s *Service) mayDelegate(tx *files.Tx, n *wire.Inode) bool {
	return tx.Call.Delegations().Wanted() && s.Cluster.Super().Format >= wire.IntentsFormat &&
		n.Flags == 0 && n.Nlink > 0 && n.Writing == wire.Writing_WRITING_NONE && !s.Quotas.MayLimit(n)
}

// delegate returns a view with a delegation under the lease that is offered. If there is none,
// the view has whatever lease is free.
func (s *Service) delegate(tx *files.Tx, n *wire.Inode, offer func(ino uint64) wire.Lease, named bool) *wire.View {
	offered := wire.Lease_LEASE_NONE
	if s.mayDelegate(tx, n) {
		offered = offer(n.Ino)
	}
	if offered == wire.Lease_LEASE_NONE {
		return s.view(tx, n, named)
	}
	view := s.grant(tx, n, offered, named)
	tx.Call.Delegations().Delegate(n.Ino)
	tx.Call.Delegations().Describe(view)
	return view
}

// viewOfChanged returns the view of a folder whose entries the caller has changed. The folder is
// delegated if the caller could answer the next change of that kind by itself.
func (s *Service) viewOfChanged(tx *files.Tx, dir *wire.Inode, created bool) *wire.View {
	if created || dir.Layout.DurableAtSync() {
		return s.delegate(tx, dir, tx.Call.Delegations().OfferFolder, false)
	}
	return s.view(tx, dir, false)
}

// viewOfNew returns the view of an inode that the caller has made in dir.
func (s *Service) viewOfNew(tx *files.Tx, dir, n *wire.Inode) *wire.View {
	if offer := tx.Call.Delegations().OfferSole; (n.IsDir() || dir.Layout.DurableAtSync()) && s.mayDelegate(tx, n) && offer(n.Ino) != wire.Lease_LEASE_NONE {
		return s.delegate(tx, n, offer, true)
	}
	if n.IsRegular() {
		return s.grant(tx, n, wire.Lease_LEASE_EXCLUSIVE, true)
	}
	return s.grant(tx, n, wire.Lease_LEASE_READ, true)
}

// clearForRemoval prepares the delegation of a page's files to a caller that is removing them one
// after another. A folder's name is not recalled on a guess, since that unmounts what is below it.
func (s *Service) clearForRemoval(tx *files.Tx, dir *wire.Inode, entries []*wire.Entry) error {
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

// lend returns inode numbers for a caller that wants them, if the folder has been delegated to it.
func (s *Service) lend(tx *files.Tx, count uint32, views ...*wire.View) *wire.Loan {
	for _, view := range views {
		if count > 0 && view.Delegated && view.Inode.IsDir() {
			return s.Loans.Lend(tx.Tx, tx.Call.Session(), count)
		}
	}
	return nil
}
