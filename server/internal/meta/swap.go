package meta

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// swap ends a migration: the file takes the donor's content, which is a copy of
// its own, and the donor takes the old objects with it when it is deleted. No
// program sees a change, so the times stay.
func (tx *txn) swap(req *wire.SwapRequest) (*wire.ChangeReply, error) {
	n, data, err := tx.swappable(req.Ino)
	if err != nil {
		return nil, err
	}
	donor, donorData, err := tx.swappable(req.Donor)
	if err != nil {
		return nil, err
	}
	if n == donor || !donor.Unnamed || donor.Size != n.Size {
		return nil, wire.Errorf(syscall.EINVAL, "inode %d is not an unnamed copy of inode %d", donor.Ino, n.Ino)
	}
	if err := tx.sessions[tx.request.Session].sightings.checkDonor(n, donor); err != nil {
		return nil, err
	}
	n.ObjectsOf, donor.ObjectsOf = donor.ObjectIno(), n.ObjectIno()
	exchange(&n.Layout, &donor.Layout)
	exchange(&n.Groups, &donor.Groups)
	exchange(&n.Generation, &donor.Generation)
	exchange(&n.Cuts, &donor.Cuts)
	exchange(&n.Ends, &donor.Ends)
	exchange(&n.Used, &donor.Used)
	exchange(&n.Written, &donor.Written)
	exchange(&n.Inline, &donor.Inline)
	// It can't be linked any more.
	donor.Unnamed = false
	tx.saveWithData(n, donorData)
	tx.saveWithData(donor, data)
	none := wire.Lease_LEASE_NONE
	return &wire.ChangeReply{Subject: tx.grant(n, none, false), Other: tx.grant(donor, none, false)}, nil
}

// swappable returns a file that only the caller can be using, and its inline content.
func (tx *txn) swappable(ino uint64) (*wire.Inode, []byte, error) {
	n, err := tx.inode(ino)
	if err != nil {
		return nil, nil, err
	}
	if !n.IsRegular() || tx.leases.Of(ino, tx.request.Session) != wire.Lease_LEASE_EXCLUSIVE {
		return nil, nil, wire.Errorf(syscall.EIO, "inode %d was changed without a lease", ino)
	}
	data, err := tx.inlineData(n)
	return n, data, err
}

func (tx *txn) saveWithData(n *wire.Inode, data []byte) {
	if len(data) == 0 {
		data = nil
	}
	tx.putRaw(dataTable.key(n.Ino), data)
	tx.save(n)
}

func exchange[T any](a, b *T) { *a, *b = *b, *a }
