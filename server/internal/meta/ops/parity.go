package ops

import (
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/convert"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// errHasParity refuses what needs a write lease, which nobody has on such a file.
func errHasParity(n *wire.Inode) error {
	return wire.Errorf(syscall.EIO, "inode %d has parity, and was changed without a lease", n.Ino)
}

// convert serves pfs migrate for a file that has parity, or is to get it.
func (s *Service) convert(tx *files.Tx, req *wire.ConvertRequest) (*wire.ConvertReply, error) {
	n, err := tx.Inodes.Get(req.Ino)
	if err != nil {
		return nil, err
	}
	to := convert.Target{Fields: req.Layout.Value(), Parity: layout.Parity{Data: int(req.Data), Redundant: int(req.Parity)}}
	if err := s.Converter.Check(n, to); err != nil {
		return nil, err
	}
	state, err := s.Converter.Await(tx, n.Ino, to)
	if state == wire.Conversion_CONVERSION_DONE && n.Scheme() != to.Parity {
		err = convert.ErrChanged
	}
	return &wire.ConvertReply{State: state}, err
}

// viewForWriter answers a request for a write lease on a file with parity. Such a file gets copies first.
func (s *Service) viewForWriter(tx *files.Tx, n *wire.Inode, req *wire.AcquireRequest) (*wire.View, error) {
	if req.OnlyOpens {
		return s.viewForOpener(tx, n)
	}
	if _, err := s.Converter.Await(tx, n.Ino, convert.Target{}); err != nil {
		return nil, err
	}
	view := s.Views.Free(tx, n, false)
	view.Converting = true
	return view, nil
}

// viewForOpener lets a file be opened for writing under a read lease. It recalls the others' leases as a write lease
// would, so that they say whether they run it, and ask before they do.
func (s *Service) viewForOpener(tx *files.Tx, n *wire.Inode) (*wire.View, error) {
	if err := tx.Call.RecallInode(n); err != nil {
		return nil, err
	}
	view, err := s.Views.Current(tx, n, wire.Want_WANT_READ, false)
	if err == nil {
		tx.Call.NoteWriter(n.Ino)
	}
	return view, err
}

// emptyWithParity truncates a file with parity to nothing, for which no byte has to be copied.
func (s *Service) emptyWithParity(tx *files.Tx, req *wire.SetAttrRequest) (*wire.Inode, error) {
	n, err := tx.Inodes.Get(req.Ino)
	switch {
	case err != nil || n.Parity == nil:
		return n, err
	case req.Change == nil || req.Change.Size == nil || *req.Change.Size != 0:
		return nil, syscall.EINVAL
	}
	if err := namespace.CheckChange(n, req.Change); err != nil {
		return nil, err
	}
	if err := tx.Call.CheckProgram(&wire.AcquireRequest{Ino: n.Ino}, wire.Want_WANT_WRITE); err != nil {
		return nil, err
	}
	if err := s.Converter.Empty(tx, n); err != nil {
		return nil, err
	}
	return n, changeAttrs(tx, n, &wire.AttrChange{DropPrivileges: req.Change.DropPrivileges, DropSetgid: req.Change.DropSetgid})
}
