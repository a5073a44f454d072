// Package inodes stores one namespace: its inodes, the entries of its folders, xattrs and
// inline content. It keeps those records and their counts in agreement with each other, and
// tells observers of each inode that changes.
//
// It checks no permission and knows no lease. Package ops does that, by the rules in
// internal/namespace. A new field of an inode is declared in internal/wire.
package inodes

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Numbers hands out inode numbers. Its methods need the DB's lock.
type Numbers interface {
	NextIno() uint64
	NewIno(*txn.Tx) uint64
}

// An Observer is told of the inodes that a transaction changes, as it commits. It may write
// records, and can't fail.
type Observer interface {
	// Stored is given the inode's usage before the change, which is zero if it is new.
	Stored(tx *txn.Tx, n *wire.Inode, before Usage)
	Deleted(tx *txn.Tx, n *wire.Inode)
}

// Usage is what an inode counts for. It is zero for one that does not exist.
type Usage struct {
	UID, GID     uint32
	Tree         uint64
	Bytes, Files int64
	// Pool is that of a regular file, or empty for the default.
	Pool string
	// Removed says that it only waits to be deleted.
	Removed bool
	// Trashed is the bytes of content that the metadata has only for the sake of the trash.
	Trashed int64
	// Shelf is zero unless it is shelved, and then Bytes and Files are.
	Shelf Shelf

	inline, singleCopy bool
}

// UsageOf returns what an inode counts for now.
func UsageOf(n *wire.Inode) Usage {
	if n.Shelved() {
		return Usage{UID: n.Uid, GID: n.Gid, Pool: PoolOf(n), Removed: true, Trashed: trashedContent(n), Shelf: ShelfOf(n)}
	}
	if n.Replaced { // its file is charged for the new objects
		return Usage{UID: n.Uid, GID: n.Gid, Pool: PoolOf(n), Files: 1, Removed: true}
	}
	return Usage{
		UID: n.Uid, GID: n.Gid, Tree: n.Tree, Pool: PoolOf(n), Bytes: n.Taken(), Files: 1, Removed: n.Nlink == 0 && !n.Unnamed,
		Trashed: trashedContent(n), inline: isInline(n), singleCopy: n.IsRegular() && n.Layout.GetCopies() == 1,
	}
}

// PoolOf returns the pool that an inode counts in. A folder's layout is only for its files.
func PoolOf(n *wire.Inode) string {
	if !n.IsRegular() {
		return ""
	}
	return n.Layout.GetPool()
}

// HasObjects reports whether any I/O server may hold an object of the inode.
func HasObjects(n *wire.Inode) bool {
	return n.IsRegular() && (!n.Inline || n.Generation > 0 || n.Writing != wire.Writing_WRITING_NONE || len(n.Used) > 0)
}

// Sound reports whether an inode that could be decoded from that key also makes sense.
func Sound(key string, n *wire.Inode) bool {
	return tables.Inodes.Key(n.Ino) == key && n.Type() != 0 && (len(n.Ends) == 0 || len(n.Ends) == len(n.Groups))
}

// A Table has the inodes of one namespace. Its memory is guarded by the DB's lock.
type Table struct {
	// Orphans has the inodes that wait to be deleted.
	Orphans Orphans
	// Counts has the totals that pfs status shows.
	Counts *Counts

	db        txn.Keyspace
	numbers   Numbers
	observers []Observer
	newNames  nameFilter
	past      Past // may be nil
}

// Load opens a namespace. Its numbers of inodes and of files with one copy are fields of
// super, which the first namespace shares with the cluster.
func Load(db txn.Keyspace, numbers Numbers, super *txn.Cell[*records.Super]) (t *Table, err error) {
	t = &Table{db: db, numbers: numbers, Orphans: Orphans{due: map[uint64]time.Time{}}}
	t.newNames.reset(numbers.NextIno())
	if t.Counts, err = loadCounts(db, super); err != nil {
		return nil, err
	}
	return t, txn.Scan(db, tables.Orphans.Key(), "", func(key string, _ *wire.Empty) bool {
		t.Orphans.add(tables.Number(key, 0), time.Now())
		return true
	})
}

// Observe adds an observer, before the first transaction.
func (t *Table) Observe(o Observer) { t.observers = append(t.observers, o) }

// Keyspace returns where the namespace is stored.
func (t *Table) Keyspace() txn.Keyspace { return t.db }
