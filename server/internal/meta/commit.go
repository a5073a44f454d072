package meta

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

func (tx *txn) commit(req *wire.CommitRequest) (*wire.ChangeReply, error) {
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	lease := tx.leases.Of(n.Ino, tx.request.Session)
	if err := checkCommit(n, lease, req); err != nil {
		return nil, err
	}
	change := req.Change
	if change == nil {
		change = &wire.AttrChange{}
	}
	// Of the writers that share a file, the latest sets its time.
	if lease.Shared() && req.Ctime <= n.Ctime {
		change.Mtime = nil
	}
	if err := tx.changeAttrs(n, change); err != nil {
		return nil, err
	}
	n.Size, n.Ctime = max(n.Size, change.GetSize()), max(n.Ctime, req.Ctime)
	n.Ends = raise(n.Ends, req.Ends)
	if len(req.Ends)+len(req.Used) > 0 || req.Spilled || req.Failed {
		tx.noteWritten(n)
	}
	if lease.Shared() {
		n.Used = raise(n.Used, req.Used)
	} else if len(req.Used) > 0 {
		n.Used = req.Used
	}
	switch {
	case req.Spilled && n.Inline:
		n.Inline = false
		tx.delete(dataTable.key(n.Ino))
	case req.Data != nil:
		tx.putRaw(dataTable.key(n.Ino), req.Data)
	}
	if req.BeginWriting {
		tx.beginWriting(n, wire.Writing_WRITING_EXCLUSIVE)
	}
	if req.Failed {
		tx.leases.Vouch(n.Ino, false)
		if lease.Shared() {
			// The write may still be on its way. An exclusive writer's is stopped by a new generation.
			tx.cluster.FenceGroups(n.Groups, tx.now)
			tx.saveCluster()
		}
	}
	tx.save(n)
	if req.Release != nil {
		err = tx.release(req.Release)
	}
	view := tx.grant(n, wire.Lease_LEASE_NONE, false)
	view.Busy = tx.leases.SharedWith(n.Ino, tx.request.Session)
	return &wire.ChangeReply{Subject: view}, err
}

func checkCommit(n *wire.Inode, lease wire.Lease, req *wire.CommitRequest) error {
	perObject := func(list []int64) bool {
		return len(list) == 0 || len(list) == len(n.Groups) && slices.Min(list) >= 0 && slices.Max(list) <= wire.MaxFileSize
	}
	size := max(n.Size, req.Change.GetSize())
	switch {
	case !lease.Writes():
		return wire.Errorf(syscall.EIO, "inode %d was changed without a lease", n.Ino)
	case size > wire.MaxFileSize:
		return syscall.EFBIG
	case !perObject(req.Ends), !perObject(req.Used), req.Release != nil && req.Release.Ino != n.Ino,
		req.Data != nil && (!n.Inline || int64(len(req.Data)) > min(size, max(n.Layout.InlineSize, 0))):
		return wire.Errorf(syscall.EINVAL, "the commit does not fit inode %d", n.Ino)
	}
	return nil
}
