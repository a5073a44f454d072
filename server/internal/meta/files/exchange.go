package files

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// Exchange gives a file the objects and the layout of an unnamed one, which takes the old ones with it
// when it is deleted. Nobody may be writing either. The caller stores any inline content.
func (tx *Tx) Exchange(n, donor *wire.Inode) error {
	claims, err := tx.History().ClaimsOn(tx.Tx, n)
	if err != nil {
		return err
	}
	Bequeath(n, donor, claims.Size() > 0)
	n.ObjectsOf, donor.ObjectsOf = donor.ObjectIno(), n.ObjectIno()
	exchange(&n.Layout, &donor.Layout)
	exchange(&n.Groups, &donor.Groups)
	exchange(&n.Parity, &donor.Parity)
	exchange(&n.Generation, &donor.Generation)
	exchange(&n.Cuts, &donor.Cuts)
	exchange(&n.Ends, &donor.Ends)
	exchange(&n.Used, &donor.Used)
	exchange(&n.Written, &donor.Written)
	exchange(&n.Inline, &donor.Inline)
	donor.Unnamed = false // so that it can't be linked any more
	tx.Inodes.Save(n)
	tx.Inodes.Save(donor)
	return nil
}

func exchange[T any](a, b *T) { *a, *b = *b, *a }

// FenceWrites has a file's objects refuse the writes that are on their way, before they take any later one.
func (tx *Tx) FenceWrites(n *wire.Inode) error {
	pattern, err := striping.New(n.Layout.Value())
	if err == nil {
		tx.cut(n, pattern, n.Size)
	}
	return err
}

// NewDonor makes an unnamed file that the servers will fill. No user can reach it, and it is deleted
// unless [Namespace.KeptByConversion] keeps it. It counts as being written in a way that nothing cuts off.
func (tx *Tx) NewDonor(size int64, l *wire.Layout, groups []uint32, p *wire.Parity) *wire.Inode {
	donor := tx.Inodes.New(syscall.S_IFREG, 0, 0)
	donor.Nlink, donor.Unnamed, donor.Writing = 0, true, wire.Writing_WRITING_SHARED
	donor.Size, donor.Layout, donor.Groups, donor.Parity = size, l, groups, p
	donor.ObjectsOf = tx.ns.Names.ObjectsOf(donor.Ino)
	tx.Inodes.Orphan(donor)
	return donor
}
