package ops

import (
	"cmp"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// healPatience is how long a swap waits for a server that has only blinked. The file's users wait too.
const healPatience = time.Second

// swap ends a migration. The file takes the donor's content, which is a copy of its own, and
// the donor takes the old objects with it when it is deleted. No program sees a change, so the
// times stay.
func (s *Service) swap(tx *files.Tx, req *wire.SwapRequest) (*wire.ChangeReply, error) {
	n, data, err := swappable(tx, req.Ino)
	if err != nil {
		return nil, err
	}
	donor, donorData, err := swappable(tx, req.Donor)
	if err != nil {
		return nil, err
	}
	if n == donor || !donor.Unnamed || donor.Size != n.Size {
		return nil, wire.Errorf(syscall.EINVAL, "inode %d is not an unnamed copy of inode %d", donor.Ino, n.Ino)
	}
	if err := tx.Call.MinCopiesHints().CheckDonor(n, donor); err != nil {
		return nil, err
	}
	if err := tx.Call.PoolHints().CheckReplacement(n, donor); err != nil {
		return nil, err
	}
	if err := s.checkTolerance(tx, n, donor); err != nil {
		return nil, err
	}
	if err := s.Quotas.Enforcer.CheckPool(tx.Tx, n, inodes.PoolOf(donor), donor); err != nil {
		return nil, err
	}
	if s.Views.Metered(tx) {
		if err := s.Quotas.Meter.CheckSwap(tx.Tx, n, donor); err != nil {
			return nil, err
		}
	}
	s.Quotas.Grants.Swapped(tx.Tx, n, donor)
	// The file keeps its durability, which a client of the first release drops from the copy.
	donor.Layout = withDurability(donor.Layout, n.Layout.Value().Durable)
	if err := tx.Exchange(n, donor); err != nil {
		return nil, err
	}
	if err := cmp.Or(saveWithData(tx, n, donorData), saveWithData(tx, donor, data)); err != nil {
		return nil, err
	}
	return &wire.ChangeReply{Subject: s.Views.Bare(tx, n), Other: s.Views.Bare(tx, donor)}, nil
}

// checkTolerance refuses a copy that is less safe than both its layout asks for and the file is now.
// So a file can always leave servers that are broken, and can be given fewer copies.
func (s *Service) checkTolerance(tx *files.Tx, n, donor *wire.Inode) error {
	if n.Inline || donor.Inline {
		return nil
	}
	wanted := min(int(donor.Layout.Copies)-1, s.Cluster.Tolerance(n.Groups, tx.Now))
	if s.Cluster.Tolerance(donor.Groups, tx.Now) >= wanted {
		return nil
	}
	if tx.Now.Sub(tx.Began) < healPatience {
		return txn.RetryAfter(nil, healPatience/20)
	}
	return wire.Errorf(syscall.EHOSTDOWN, "the file would have fewer current copies than it has now, since a server of pool %s is down or healing: migrate it once pfs status shows neither", donor.InPool())
}

// swappable returns a file that only the caller can be using, and its inline content.
func swappable(tx *files.Tx, ino uint64) (*wire.Inode, []byte, error) {
	n, err := tx.Inodes.Get(ino)
	if err != nil {
		return nil, nil, err
	}
	if !n.IsRegular() || tx.Call.Lease(ino) != wire.Lease_LEASE_EXCLUSIVE {
		return nil, nil, wire.Errorf(syscall.EIO, "inode %d was changed without a lease", ino)
	}
	data, err := tx.Inodes.InlineData(n)
	return n, data, err
}

func saveWithData(tx *files.Tx, n *wire.Inode, data []byte) error {
	if len(data) == 0 {
		data = nil
	}
	tx.Inodes.Save(n)
	return tx.Inodes.PutInlineData(n, data)
}
