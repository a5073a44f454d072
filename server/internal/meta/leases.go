package meta

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
)

func (tx *txn) acquire(req *wire.AcquireRequest) (*wire.AcquireReply, error) {
	if !req.Xattrs {
		tx.glance(req.Ino)
	}
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	reply := &wire.AcquireReply{}
	if req.Xattrs {
		if reply.Xattrs, err = tx.xattrs(n); err != nil {
			return nil, err
		}
	}
	reply.View, err = tx.current(n, req.Want, false)
	return reply, err
}

// glance makes an operation that only looks see a busy folder as it is on the disk,
// and so spares it the wait for changes that nobody has been told of yet. That
// view goes out with no lease that caches.
func (tx *txn) glance(ino uint64) {
	if len(tx.inodes) > 0 || tx.leases.Free(&tx.request, ino, tx.now).Caches() {
		return
	}
	key, dir := inodeTable.key(ino), new(wire.Inode)
	if value, newer, _ := tx.journal.Durable(key); newer && value != nil && decode(key, value, dir) == nil && dir.IsDir() {
		tx.inodes = append(tx.inodes, openInode{Inode: dir, charged: chargeOf(dir)})
	}
}

// current returns a view whose attributes are up to date, recalling what it
// must. A regular file always comes with a lease that allows reading, and with
// its inline content. Nothing may fail after it has succeeded.
func (tx *txn) current(n *wire.Inode, want wire.Want, named bool) (*wire.View, error) {
	if !n.IsRegular() {
		if want != wire.Want_WANT_ATTRS {
			return nil, syscall.EINVAL
		}
		return tx.view(n, named), nil
	}
	data, err := tx.inlineData(n)
	if err != nil {
		return nil, err
	}
	// Inline content must be moved to objects, by a writer, before it is shared.
	lease, ok := tx.leases.Acquire(&tx.request, n.Ino, want, len(data) == 0, tx.now)
	if !ok {
		return nil, errAgain
	}
	if err := tx.settle(n); err != nil {
		return nil, err
	}
	view := tx.grant(n, lease, named)
	switch {
	case lease == wire.Lease_LEASE_SHARED_WRITE:
		n.Inline = false
		tx.beginWriting(n, wire.Writing_WRITING_SHARED)
	case want >= wire.Want_WANT_WRITE && !n.Inline:
		tx.beginWriting(n, wire.Writing_WRITING_EXCLUSIVE)
	}
	if n.Inline {
		view.Data = data
		view.Spill = view.Spill || want == wire.Want_WANT_WRITE && tx.leases.Contended(n.Ino, tx.now)
	}
	return view, nil
}

// view returns a view with whatever lease is free. Unless that lease caches,
// the size and mtime of a regular file may be behind.
func (tx *txn) view(n *wire.Inode, named bool) *wire.View {
	lease := tx.leases.Free(&tx.request, n.Ino, tx.now)
	if lease == wire.Lease_LEASE_READ && tx.abandoned(n) && tx.leases.Of(n.Ino, tx.request.Session) != lease {
		lease = wire.Lease_LEASE_HOLD
	}
	return tx.grant(n, lease, named)
}

func (tx *txn) grant(n *wire.Inode, lease wire.Lease, named bool) *wire.View {
	view := &wire.View{Inode: n, Lease: lease, Seq: tx.leases.Seq(), MapVersion: tx.super.MapVersion}
	tx.addAllowance(view, n)
	view.Damaged = tx.damage.concerns(tx, n)
	if lease != wire.Lease_LEASE_NONE {
		view.Seq = tx.leases.Grant(n.Ino, tx.request.Session, lease, named)
		view.Busy = tx.leases.Busy(n.Ino, tx.now)
		// A commit can't be refused, so a full store sends the writer to the I/O servers.
		view.Spill = n.Inline && lease.Writes() && tx.store.Full()
	}
	return view
}

// A change is an inode that an operation will change, with the name that it loses.
type change struct {
	inode  *wire.Inode
	unname *wire.Name
}

// prepare recalls, all at once, the leases that the changes would make untrue.
// A change of a nil inode is skipped.
func (tx *txn) prepare(changes ...change) (err error) {
	for _, c := range changes {
		if c.inode != nil && !tx.leases.Change(&tx.request, c.inode.Ino, c.unname, tx.now) {
			err = errAgain
		}
	}
	return err
}

func (s *Server) release(ctx context.Context, req *wire.ReleaseRequest) (*wire.Empty, error) {
	var last journal.Batch
	for _, kept := range req.Leases {
		batch, err := s.start(ctx, req.Session, func(tx *txn) error {
			if _, err := tx.admit(); err != nil {
				return err
			}
			return tx.release(kept)
		})
		if last = max(last, batch); err != nil {
			return nil, errors.Join(s.await(last), err)
		}
	}
	return &wire.Empty{}, s.await(last)
}

func (tx *txn) release(kept *wire.Held) (err error) {
	var n *wire.Inode
	if tx.leases.Vouched(kept.Ino) {
		if n, err = tx.inode(kept.Ino); err != nil {
			return err
		}
	}
	if tx.leases.Release(tx.request.Session, kept, tx.now) {
		tx.endWriting(n)
	}
	tx.released(kept)
	return nil
}
