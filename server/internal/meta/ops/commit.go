package ops

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// commit takes a writer's report of what it has written, and maybe the release of its lease.
func (s *Service) commit(tx *files.Tx, req *wire.CommitRequest) (*wire.ChangeReply, error) {
	n, err := s.applyCommit(tx, req)
	if err != nil {
		return nil, err
	}
	return &wire.ChangeReply{Subject: s.Views.OfCommitted(tx, n)}, nil
}

func (s *Service) applyCommit(tx *files.Tx, req *wire.CommitRequest) (*wire.Inode, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	held := tx.Call.Lease(n.Ino)
	if err := checkCommit(n, held, req); err != nil {
		return nil, err
	}
	if err := checkFlagsOfCommit(tx, n, req); err != nil {
		return nil, err
	}
	if req.Failed && held.Shared() {
		// The write may still be on its way. An exclusive writer's is stopped by a new generation.
		s.Cluster.FenceGroups(tx.Tx, n.Groups)
	}
	used := req.Used
	if s.Views.Metered(tx) {
		if used, err = s.Quotas.Meter.CheckCommit(tx.Tx, n, req); err != nil {
			return nil, err
		}
	}
	change := req.Change
	if change == nil {
		change = &wire.AttrChange{}
	}
	// Of the writers that share a file, the latest sets its time.
	if held.Shared() && req.Ctime <= n.Ctime {
		change.Mtime = nil
	}
	if err := changeAttrs(tx, n, change); err != nil {
		return nil, err
	}
	if err := noteContent(tx, n, held, req, used); err != nil {
		return nil, err
	}
	if req.BeginWriting {
		tx.BeginWriting(n, wire.Writing_WRITING_EXCLUSIVE)
	}
	if req.Failed {
		tx.Call.SetClean(n.Ino, false)
	}
	tx.Inodes.Save(n)
	if req.Release != nil {
		err = tx.Release(req.Release)
	}
	return n, err
}

// noteContent takes in what a commit says of the file's objects and inline content. used stands
// for the request's.
func noteContent(tx *files.Tx, n *wire.Inode, held wire.Lease, req *wire.CommitRequest, used []int64) (err error) {
	if len(req.Ends)+len(req.Used) > 0 || req.Spilled || req.Failed {
		tx.NoteWritten(n)
	}
	switch {
	case req.Spilled && n.Inline:
		err = tx.Inodes.PutInlineData(n, nil)
	case req.Data != nil:
		err = tx.Inodes.PutInlineData(n, req.Data)
	}
	namespace.ApplyWrites(n, req, used, held.Shared())
	return err
}

func checkCommit(n *wire.Inode, held wire.Lease, req *wire.CommitRequest) error {
	perObject := func(list []int64) bool {
		return len(list) == 0 || len(list) == len(n.Groups) && slices.Min(list) >= 0 && slices.Max(list) <= wire.MaxFileSize
	}
	size := max(n.Size, req.Change.GetSize())
	switch {
	case !held.Writes():
		return wire.Errorf(syscall.EIO, "inode %d was changed without a lease", n.Ino)
	case n.Parity != nil && (req.BeginWriting || req.Failed || size != n.Size || len(req.Ends)+len(req.Used) > 0):
		return errHasParity(n)
	case size > wire.MaxFileSize:
		return syscall.EFBIG
	case !perObject(req.Ends), !perObject(req.Used), req.Release != nil && req.Release.Ino != n.Ino,
		req.Data != nil && (!n.Inline || int64(len(req.Data)) > min(size, max(n.Layout.InlineSize, 0))):
		return wire.Errorf(syscall.EINVAL, "the commit does not fit inode %d", n.Ino)
	}
	return nil
}
