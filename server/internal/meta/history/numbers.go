package history

import (
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A window is 2³² of the inode numbers from [wire.FirstSnapshotIno] on. It is given out once, so
// a number means the same for as long as its snapshot lasts, and nothing afterwards.
type window struct {
	// Either it shows the inodes of a snapshot whose numbers have that upper half,
	snapshot uint64
	high     uint32
	// or it has only the hidden entry of a folder.
	folder uint64
	// stored is the batch in which it was given out.
	stored journal.Batch
}

// maxWindow keeps the numbers below 2⁶³, for programs that take them as signed.
const maxWindow = 1<<30 - 1

func highOf(ino uint64) uint32 { return uint32(ino >> 32) }

func numberIn(window uint32, ino uint64) uint64 {
	return wire.FirstSnapshotIno | uint64(window)<<32 | uint64(uint32(ino))
}

// CheckNumbersLeft refuses a user's snapshot or schedule that might not get numbers for its inodes.
// The last half of them is root's, so that other users can't stop its snapshots.
func (c *Catalog) CheckNumbersLeft(uid uint32) error {
	switch taken := c.counters.Get().Window; {
	case taken > maxWindow-maxWindow/16:
		return wire.Errorf(syscall.ENOSPC, "the cluster has taken all the snapshots for which it has inode numbers")
	case taken > maxWindow/2 && uid != 0:
		return wire.Errorf(syscall.ENOSPC, "the inode numbers that the cluster has left for snapshots are kept for those of root")
	}
	return nil
}

func (c *Catalog) newWindow(tx *txn.Tx) uint32 {
	counters := c.counters.Edit(tx)
	counters.Window++
	return counters.Window
}

// Hidden implements [inodes.Past].
func (c *Catalog) Hidden(dir uint64) uint64 { return numberIn(c.Folder(dir).GetWindow(), wire.RootIno) }

// Number returns the number that an inode has in a snapshot, which must be alive.
func (c *Catalog) Number(tx *txn.Tx, snapshot, ino uint64) uint64 {
	s := c.snapshots[snapshot]
	if number, ok := s.Windows[highOf(ino)]; ok {
		tx.DependOn(c.windows[number].stored)
		return numberIn(number, ino)
	}
	// Only a restore, or four billion files, make inode numbers with another upper half.
	wider, number := proto.CloneOf(s), c.newWindow(tx)
	wider.Windows[highOf(ino)] = number
	c.snapshots[snapshot], c.windows[number] = wider, window{snapshot: snapshot, high: highOf(ino), stored: tx.OpenBatch()}
	tx.OnAbort(func() {
		c.snapshots[snapshot] = s
		delete(c.windows, number)
	})
	c.db.Put(tx, tables.Snapshots.Key(snapshot), wider)
	return numberIn(number, ino)
}

// Resolve undoes Number and Hidden. For a hidden entry it returns no snapshot, and the folder that has it.
func (c *Catalog) Resolve(number uint64) (_ *records.Snapshot, ino uint64, _ error) {
	switch w, ok := c.windows[highOf(number-wire.FirstSnapshotIno)]; {
	case ok && w.folder == 0:
		return c.snapshots[w.snapshot], uint64(w.high)<<32 | uint64(uint32(number)), nil
	case ok && number == c.Hidden(w.folder) && len(c.idsOf(w.folder)) > 0:
		return nil, w.folder, nil
	}
	return nil, 0, wire.ErrSnapshotGone
}
