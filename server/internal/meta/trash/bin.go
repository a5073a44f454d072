package trash

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Bounds say how many bytes of metadata the trash may take: for each user, and for all together.
type Bounds struct{ User, All int64 }

// DefaultBounds are those of a server.
var DefaultBounds = Bounds{User: 2 << 30, All: 32 << 30}

// maxSpareNames bounds the items of a file that still has a name. They count against its owner, but
// anyone who may link to the file can make them.
const maxSpareNames = 1024

// A Bin is the trash of one namespace. Its memory is guarded by the DB's lock.
type Bin struct {
	// Bounds may be changed before the first transaction.
	Bounds Bounds

	files  *files.Namespace
	db     txn.Keyspace
	quotas *quota.Quotas
	ledger *ledger
	policy *policy
	// gaveWay and overBound are as in [wire.TrashTotals].
	gaveWay, overBound uint64
}

// Load opens the trash of a namespace, and begins to observe its inodes.
func Load(ns *files.Namespace, quotas *quota.Quotas) (b *Bin, err error) {
	b = &Bin{Bounds: DefaultBounds, files: ns, db: ns.Inodes.Keyspace(), quotas: quotas, policy: &policy{known: map[uint64]knownFolder{}}}
	if b.ledger, err = loadLedger(b.db); err != nil {
		return nil, err
	}
	ns.Inodes.Observe(b.ledger)
	ns.Inodes.Observe(b.policy)
	return b, nil
}

// KeepOf returns for how long a folder keeps what is removed from it.
func (b *Bin) KeepOf(tx *files.Tx, dir *wire.Inode) (wire.Keep, error) {
	if b.files.Cluster.Super().Format < wire.TrashFormat {
		return 0, nil
	}
	return b.policy.keepOf(tx.Inodes, dir)
}

// A Removal is what has been decided about a name that is about to be removed or replaced.
type Removal struct {
	bin   *Bin
	tx    *files.Tx
	place inodes.Place
	// keep is 0 if the name does not go to the trash.
	keep        wire.Keep
	xattrs      *wire.Xattrs
	folderMtime int64
}

// Prepare must come before the attempt's changes to the place, which must be taken. It changes nothing.
func (b *Bin) Prepare(tx *files.Tx, p inodes.Place) (r Removal, err error) {
	r, n := Removal{bin: b, tx: tx, place: p, folderMtime: p.Dir.Mtime}, p.Child
	if r.keep, err = b.KeepOf(tx, p.Dir); err != nil {
		return r, err
	}
	if until := time.Unix(0, n.TrashUntil); until.After(tx.Now.Add(r.keep.Duration())) {
		r.keep = wire.KeepFor(until.Sub(tx.Now))
	}
	if !b.hasRoomFor(n, tx.Now) {
		r.keep = 0
	}
	if r.keep == 0 || !n.HasXattrs {
		return r, nil
	}
	if r.xattrs, err = tx.Inodes.Xattrs(n); records.IsDamaged(err) {
		err = nil // which must not keep the file from being removed
	}
	return r, err
}

// hasRoomFor reports whether the trash can take another name of an inode. A user's bound is kept by
// discarding the oldest, so only a flood that outruns that meets the limits here.
func (b *Bin) hasRoomFor(n *wire.Inode, now time.Time) bool {
	excess := b.ledger.accounts[n.Uid].weight() - b.Bounds.User
	switch {
	case n.TrashUntil > now.UnixNano():
		// This folder is the only way to the items that were in it. A full store takes it too, since it
		// takes no new folders, and so these come to an end.
		return excess <= b.Bounds.User/4
	case !n.IsDir() && n.Nlink > 1 && n.TrashLinks >= maxSpareNames:
		return false
	}
	return excess <= b.Bounds.User/8 && !b.db.Full()
}

// Unlink is [inodes.Tx.Unlink] once the name has been detached or replaced.
func (r Removal) Unlink() {
	tx, n := r.tx, r.place.Child
	if r.keep > 0 {
		r.add()
	}
	// An open file could go on growing, so under a quota it has to count until it is closed.
	if last := n.IsDir() || n.Nlink == 1; last && n.TrashLinks > 0 && !r.bin.quotas.MayLimit(n) {
		tx.Inodes.UnlinkAndShelve(n)
	} else {
		tx.Inodes.Unlink(n)
	}
}

func (r Removal) add() {
	b, tx, dir, n := r.bin, r.tx, r.place.Dir, r.place.Child
	b.ledger.newest = max(b.ledger.newest+1, tx.Now.UnixNano()) // it does no harm if the attempt aborts
	it := Item{Folder: dir.TrashIno(), Removed: b.ledger.newest, TrashItem: &records.TrashItem{
		Name: r.place.Name.Name, Ino: n.Ino, Type: n.Type(), Uid: n.Uid, Keep: uint32(r.keep), FolderMtime: r.folderMtime,
	}}
	t := it.turn()
	b.db.PutLater(tx.Tx, t.itemKey(), it.TrashItem)
	b.putTurn(tx, t)
	tx.OnCommit(func() { b.ledger.addItems(tx.Tx, t.queue, 1) })
	tx.Inodes.AddTrashLink(n, r.xattrs)
	dir.TrashUntil = max(dir.TrashUntil, tx.Now.Add(r.keep.Duration()).UnixNano())
}

func (b *Bin) putTurn(tx *files.Tx, t turn) {
	b.db.PutLater(tx.Tx, t.key(), &records.TrashTurn{Folder: t.folder, Ino: t.ino})
}

// Has reports whether an item is still in the trash.
func (b *Bin) Has(tx *files.Tx, it Item) (bool, error) { return b.has(tx, it.turn()) }

func (b *Bin) has(tx *files.Tx, t turn) (bool, error) {
	value, err := b.db.GetRaw(tx.Tx, t.itemKey())
	return value != nil, err
}

// Take deletes the records of an item that [Bin.Has]. The caller sees to its inode.
func (b *Bin) Take(tx *files.Tx, it Item) { b.take(tx, it.turn()) }

func (b *Bin) take(tx *files.Tx, t turn) {
	b.db.Delete(tx.Tx, t.itemKey())
	b.db.Delete(tx.Tx, t.key())
	tx.OnCommit(func() { b.ledger.addItems(tx.Tx, t.queue, -1) })
}

// RestoredAt returns when the metadata was last restored from a backup, or 0. Every item has its
// whole time again from then, since it may have been brought back after the backup was made. It needs the lock.
func (b *Bin) RestoredAt() int64 {
	return time.UnixMicro(int64(b.files.Cluster.Super().RestoredIno)).UnixNano()
}

// AddTotals adds the namespace's trash to that of the cluster. It needs the lock.
func (b *Bin) AddTotals(totals *wire.TrashTotals) {
	shelf := b.files.Inodes.Counts.Shelf()
	totals.Entries += uint64(max(b.ledger.items, 0))
	totals.Inodes += uint64(max(shelf.Inodes, 0))
	totals.Bytes += uint64(max(shelf.Bytes, 0))
	totals.GaveWay, totals.OverBound = totals.GaveWay+b.gaveWay, totals.OverBound+b.overBound
}
