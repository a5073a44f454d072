package meta

import (
	"cmp"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// layoutOfNew returns the layout and groups of an inode about to be made in dir.
func (tx *txn) layoutOfNew(dir *wire.Inode, req *wire.CreateRequest) (*wire.Layout, []uint32, error) {
	wanted := dir.Layout.Value()
	if req.Layout != nil {
		asked := req.Layout.Value()
		asked.MinCopies = cmp.Or(asked.MinCopies, int(tx.sessions[tx.request.Session].sightings.minimumOf(req)))
		wanted = asked.Over(wanted)
		if err := tx.checkLayout(asked, wanted); err != nil {
			return nil, nil, err
		}
	}
	switch req.Mode & syscall.S_IFMT {
	case syscall.S_IFREG:
		return tx.place(wanted, tx.super.NextIno)
	case syscall.S_IFDIR:
		if req.Layout != nil || dir.Layout != nil {
			return folderLayout(wanted), nil, nil
		}
	}
	return nil, nil, nil
}

// folderLayout returns what a folder stores. A minimum of one copy is none.
func folderLayout(l layout.Layout) *wire.Layout {
	if l.MinCopies == 1 {
		l.MinCopies = 0
	}
	return wire.FromLayout(l)
}

// place resolves a layout and picks a group for each object. It may store groups,
// so nothing of the txn may have been changed yet.
func (tx *txn) place(wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error) {
	defer tx.saveCluster()
	return tx.cluster.Place(wanted, ino, tx.now)
}

// checkLayout refuses a layout that this cluster can't give. asked is the part
// of merged that the caller named.
func (tx *txn) checkLayout(asked, merged layout.Layout) error {
	if err := cmp.Or(asked.Validate(), merged.Validate()); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	if merged.MinCopies > 1 && tx.super.Format < wire.MinCopiesFormat {
		return wire.ErrMinCopiesFormat
	}
	for _, id := range asked.Servers {
		if server := tx.cluster.Server(uint32(id)); server == nil || !server.Active() {
			return wire.Errorf(syscall.ENXIO, "there is no I/O server %d that takes new files: pfs status lists them", id)
		}
	}
	if _, err := merged.Resolve(tx.cluster.Active()); err != nil {
		return wire.Errorf(syscall.ERANGE, "%v", err)
	}
	return nil
}

func (tx *txn) setLayout(req *wire.SetLayoutRequest) (*wire.ChangeReply, error) {
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	if !n.IsDir() && !n.IsRegular() {
		return nil, wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	}
	asked, kept := req.Layout.Value(), n.Layout.Value()
	if req.Replace {
		// A client that knows of the minimum states it. One that doesn't can't mean to unset it.
		if kept = (layout.Layout{}); asked.MinCopies == 0 {
			kept.MinCopies = int(n.Layout.GetMinCopies())
		}
	}
	merged := asked.Over(kept)
	if err := tx.checkLayout(asked, merged); err != nil {
		return nil, err
	}
	if err := tx.prepare(change{inode: n}); err != nil {
		return nil, err
	}
	if n.IsDir() {
		n.Layout = folderLayout(merged)
	} else if err := tx.placeAgain(n, merged); err != nil {
		return nil, err
	}
	tx.touch(n)
	return &wire.ChangeReply{Subject: tx.view(n, false)}, nil
}

// placeAgain gives a file another layout. It keeps its servers if it can.
func (tx *txn) placeAgain(n *wire.Inode, wanted layout.Layout) error {
	current := make([]layout.ServerID, len(n.Groups))
	for i, group := range n.Groups {
		current[i] = layout.ServerID(tx.cluster.Group(group).Primary())
	}
	if len(wanted.Servers) == 0 && wanted.StripeCount == len(current) {
		wanted.Servers = current
	}
	placed, groups, err := tx.place(wanted, n.Ino)
	switch {
	case err != nil:
		return err
	case proto.Equal(placed, n.Layout) && slices.Equal(wanted.Servers, current):
		return nil
	case n.Size > 0 || hasObjects(n):
		return wire.Errorf(syscall.ENOTEMPTY, "the file has been written, so its layout is fixed: set the layout on a new file or on its folder")
	}
	tx.countFile(n, -1)
	n.Layout, n.Groups = placed, groups
	tx.countFile(n, 1)
	return nil
}

// countFile adds a file to the count of those with one copy, or takes it away.
func (tx *txn) countFile(n *wire.Inode, change int64) {
	if n.IsRegular() && n.Layout.Copies == 1 {
		tx.super.SingleCopyFiles += uint64(change)
		tx.put(superTable.key(), tx.super)
	}
}
