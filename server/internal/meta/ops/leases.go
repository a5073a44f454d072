package ops

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/journal"
)

// Acquire returns a view of an inode, with the lease that the caller wants.
func (s *Service) Acquire(tx *files.Tx, req *wire.AcquireRequest) (*wire.AcquireReply, error) {
	if !req.Xattrs {
		preferDurable(tx, req.Ino)
	}
	get := tx.Inodes.Get
	if req.PermissionsOnly {
		get = tx.Inodes.GetPermissions
	}
	n, err := get(req.Ino)
	if err != nil {
		return nil, err
	}
	want, err := wantUnderFlags(n, req)
	if err == nil {
		err = tx.Call.CheckProgram(req, want)
	}
	if err != nil {
		return nil, err
	}
	reply := &wire.AcquireReply{}
	if req.Xattrs {
		if reply.Xattrs, err = tx.Inodes.Xattrs(n); err != nil {
			return nil, err
		}
	}
	reply.View, err = s.currentView(tx, n, want, false)
	return reply, err
}

// preferDurable lets an operation that only reads see a busy folder as it is on the disk, if
// the caller would get no lease to cache it under anyway.
func preferDurable(tx *files.Tx, ino uint64) {
	if !tx.Call.Free(ino).Caches() {
		tx.Inodes.PreferDurable(ino)
	}
}

// currentView returns a view whose attributes are up to date, and recalls what it must for
// that. A regular file always comes with a lease that allows reading, and with its inline content.
func (s *Service) currentView(tx *files.Tx, n *wire.Inode, want wire.Want, named bool) (*wire.View, error) {
	if !n.IsRegular() {
		if want != wire.Want_WANT_ATTRS {
			return nil, syscall.EINVAL
		}
		return s.view(tx, n, named), nil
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
	view := s.grant(tx, n, granted, named)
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

// view returns a view with whatever lease is free. Unless that lease caches, the size and
// mtime of a regular file may be behind.
func (s *Service) view(tx *files.Tx, n *wire.Inode, named bool) *wire.View {
	free := tx.Call.Free(n.Ino)
	if free == wire.Lease_LEASE_READ && tx.Abandoned(n) && tx.Call.Lease(n.Ino) != free {
		free = wire.Lease_LEASE_HOLD
	}
	return s.grant(tx, n, free, named)
}

// bareView returns a view that comes with no lease.
func (s *Service) bareView(tx *files.Tx, n *wire.Inode) *wire.View {
	return s.grant(tx, n, wire.Lease_LEASE_NONE, false)
}

// grant returns a view with that lease. named says that the caller learns one of the inode's names with it.
func (s *Service) grant(tx *files.Tx, n *wire.Inode, granted wire.Lease, named bool) *wire.View {
	view := &wire.View{Inode: n, Lease: granted, MapVersion: s.Cluster.Super().MapVersion, Damaged: s.Damaged(tx, n)}
	s.addQuotaGrant(tx, view, n)
	if view.Seq = tx.Call.Grant(n.Ino, granted, named); granted != wire.Lease_LEASE_NONE {
		view.Busy, view.OpenForWriting = tx.Call.Busy(n.Ino), n.IsRegular() && tx.Call.OthersMayBeWriting(n.Ino)
		// A commit can't be refused, so a full store sends the writer to the I/O servers.
		view.Spill = n.Inline && granted.Writes() && s.full()
		tx.Call.Delegations().Describe(view)
	}
	return view
}

// release takes leases back, as after a recall.
func (s *Service) release(ctx context.Context, req *wire.ReleaseRequest) (*wire.Empty, error) {
	db := s.Files.Inodes.Keyspace()
	var last journal.Batch
	for _, kept := range req.Leases {
		batch, err := s.Files.Start(ctx, req.Session, func(tx *files.Tx) error {
			if err := tx.Call.Admit(); err != nil {
				return err
			}
			return tx.Release(kept)
		})
		if last = max(last, batch); err != nil {
			return nil, errors.Join(db.Await(last), err)
		}
	}
	return &wire.Empty{}, db.Await(last)
}
