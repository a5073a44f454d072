package ops

import (
	"context"
	"errors"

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
	if n.Parity != nil && want >= wire.Want_WANT_WRITE {
		reply.View, err = s.viewForWriter(tx, n, req)
	} else {
		reply.View, err = s.Views.Current(tx, n, want, false)
	}
	return reply, err
}

// preferDurable lets an operation that only reads see a busy folder as it is on the disk, if
// the caller would get no lease to cache it under anyway.
func preferDurable(tx *files.Tx, ino uint64) {
	if !tx.Call.Free(ino).Caches() {
		tx.Inodes.PreferDurable(ino)
	}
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
