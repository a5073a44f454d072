package history

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Catalog has the snapshots of one namespace. It is guarded by the DB's lock. The records that
// it hands out must not be changed, and stay as they are.
type Catalog struct {
	Barrier Barrier

	db       txn.Keyspace
	cluster  Cluster
	counters *txn.Cell[*records.SnapshotCounters]
	// snapshots has the deleted ones too, and alive the ids of the others, in order.
	snapshots map[uint64]*records.Snapshot
	alive     []uint64
	folders   map[uint64]*Folder
	windows   map[uint32]window
	// holders remembers, for some folders, which snapshots hold them. No move changes that.
	holders map[uint64][]uint64
	// doubted has the snapshots that have lately become the newest to hold a version, if they do.
	doubted map[uint64]struct{}
}

// Cluster is what a catalog needs of the cluster. Its method needs the DB's lock.
type Cluster interface{ Super() *records.Super }

// A Folder is one that has snapshots, or a schedule.
type Folder struct {
	*records.SnapshotFolder
	// ids has its snapshots that are not deleted, in order.
	ids []uint64
}

// Load reads the catalog of a namespace, and makes it the past of its inodes.
func Load(table *inodes.Table, cluster Cluster) (_ *Catalog, err error) {
	db := table.Keyspace()
	c := &Catalog{
		db: db, cluster: cluster, snapshots: map[uint64]*records.Snapshot{}, folders: map[uint64]*Folder{},
		windows: map[uint32]window{}, holders: map[uint64][]uint64{}, doubted: map[uint64]struct{}{},
	}
	c.Barrier = Barrier{catalog: c, raised: map[uint64]int{}}
	table.Remember(&past{Catalog: c})
	if c.counters, _, err = txn.LoadCell(db, tables.SnapshotCounters.Key(), new(records.SnapshotCounters)); err != nil {
		return nil, err
	}
	err = txn.Scan(db, tables.SnapshotFolders.Key(), "", func(_ string, f *records.SnapshotFolder) bool {
		c.setFolder(f)
		return true
	})
	return c, errors.Join(err, txn.Scan(db, tables.Snapshots.Key(), "", func(_ string, s *records.Snapshot) bool {
		c.add(s)
		return true
	}))
}

func (c *Catalog) setFolder(record *records.SnapshotFolder) {
	c.folders[record.Ino] = &Folder{record, c.idsOf(record.Ino)}
	c.windows[record.Window] = window{folder: record.Ino}
}

func (c *Catalog) idsOf(folder uint64) []uint64 {
	if f := c.folders[folder]; f != nil {
		return f.ids
	}
	return nil
}

func (c *Catalog) add(s *records.Snapshot) {
	if c.snapshots[s.Id] = s; s.Deleted {
		return
	}
	c.alive = append(c.alive, s.Id)
	if f := c.folders[s.Folder]; f != nil {
		f.ids = append(slices.Clip(f.ids), s.Id)
	}
	for high, number := range s.Windows {
		c.windows[number] = window{snapshot: s.Id, high: high}
	}
	clear(c.holders)
}

// Epoch returns the id of the latest snapshot.
func (c *Catalog) Epoch() uint64 { return c.counters.Get().Epoch }

// Alive returns a snapshot, or nil if it has been deleted.
func (c *Catalog) Alive(id uint64) *records.Snapshot {
	if s := c.snapshots[id]; s != nil && !s.Deleted {
		return s
	}
	return nil
}

// Count returns the number of snapshots, and of the deleted ones that still hold something.
func (c *Catalog) Count() (alive, deleted int) { return len(c.alive), len(c.snapshots) - len(c.alive) }

// All yields the snapshots, the deleted ones too, in no order.
func (c *Catalog) All() iter.Seq[*records.Snapshot] { return maps.Values(c.snapshots) }

// Folders yields the folders that have snapshots or a schedule, in no order.
func (c *Catalog) Folders() iter.Seq[*Folder] { return maps.Values(c.folders) }

// Folder returns nil if the folder has neither.
func (c *Catalog) Folder(ino uint64) *records.SnapshotFolder {
	if f := c.folders[ino]; f != nil {
		return f.SnapshotFolder
	}
	return nil
}

// Of returns the snapshots of a folder, the oldest first.
func (c *Catalog) Of(folder uint64) (list []*records.Snapshot) {
	for _, id := range c.idsOf(folder) {
		list = append(list, c.snapshots[id])
	}
	return list
}

// Named returns the folder's snapshot of that name, or nil.
func (c *Catalog) Named(folder uint64, name []byte) *records.Snapshot {
	for _, id := range c.idsOf(folder) {
		if s := c.snapshots[id]; bytes.Equal(s.Name, name) {
			return s
		}
	}
	return nil
}

// Restored returns an epoch after all snapshots of the backup that the metadata was last restored
// from, and before all later ones. It is 0 if there has been no restore.
func (c *Catalog) Restored() uint64 { return c.cluster.Super().RestoredIno }

// AnyFromBeforeRestore reports whether some snapshot of that backup is left.
func (c *Catalog) AnyFromBeforeRestore() bool { return len(c.alive) > 0 && c.alive[0] <= c.Restored() }

// Enlist puts a version of an inode on the deadlist of its newest holder.
func (c *Catalog) Enlist(tx *txn.Tx, ino uint64, v *records.Version, newest uint64) {
	c.db.PutRaw(tx, tables.Deadlists.Key(newest, ino), []byte{})
	if !slices.Contains(v.Snapshots, newest) {
		tx.OnCommit(func() { c.doubted[newest] = struct{}{} })
	}
}

// TakeDoubted returns the snapshots whose deadlists have got a version that they may not hold, since the last call.
func (c *Catalog) TakeDoubted() []uint64 {
	defer clear(c.doubted)
	return slices.Collect(maps.Keys(c.doubted))
}

// EditFolder changes a copy of a folder's record, which is stored as the attempt commits. It is
// called at most once in an attempt.
func (c *Catalog) EditFolder(tx *txn.Tx, ino uint64, edit func(*records.SnapshotFolder)) {
	record := proto.CloneOf(c.Folder(ino))
	if record == nil {
		record = &records.SnapshotFolder{Ino: ino, Window: c.newWindow(tx)}
	}
	edit(record)
	tx.OnCommit(func() {
		c.setFolder(record)
		c.storeFolder(tx, ino)
	})
}

// storeFolder drops the record of a folder that needs none.
func (c *Catalog) storeFolder(tx *txn.Tx, ino uint64) {
	switch f := c.folders[ino]; {
	case f == nil:
	case len(f.ids) > 0 || f.Schedule.Total() > 0:
		c.db.Put(tx, tables.SnapshotFolders.Key(ino), f.SnapshotFolder)
	default:
		c.db.Delete(tx, tables.SnapshotFolders.Key(ino))
		delete(c.windows, f.Window)
		delete(c.folders, ino)
	}
}

// Add gives a snapshot its id, and begins its epoch as the attempt commits.
func (c *Catalog) Add(tx *txn.Tx, s *records.Snapshot) {
	// No id of the history that a restore has lost may come again, since the I/O servers may have its layers.
	counters := c.counters.Edit(tx)
	counters.Epoch = max(counters.Epoch, c.Restored()) + 1
	s.Id, s.Windows = counters.Epoch, map[uint32]uint32{highOf(s.Folder): c.newWindow(tx)}
	c.db.Put(tx, tables.Snapshots.Key(s.Id), s)
	var folder *records.SnapshotFolder
	if c.folders[s.Folder] == nil {
		folder = &records.SnapshotFolder{Ino: s.Folder, Window: c.newWindow(tx)}
	}
	tx.OnCommit(func() {
		if folder != nil {
			c.setFolder(folder)
		}
		c.add(s)
		c.storeFolder(tx, s.Folder)
	})
}

// Delete ends a snapshot as the attempt commits. Its record stays until [Catalog.Forget].
func (c *Catalog) Delete(tx *txn.Tx, s *records.Snapshot) {
	deleted := &records.Snapshot{Id: s.Id, Folder: s.Folder, Name: s.Name, Time: s.Time, Uid: s.Uid, Deleted: true}
	c.db.Put(tx, tables.Snapshots.Key(s.Id), deleted)
	tx.OnCommit(func() {
		for _, number := range c.snapshots[s.Id].Windows {
			delete(c.windows, number)
		}
		// The old lists may be in use.
		without := func(ids []uint64) []uint64 {
			return slices.DeleteFunc(slices.Clone(ids), func(id uint64) bool { return id == s.Id })
		}
		c.snapshots[s.Id], c.alive = deleted, without(c.alive)
		if f := c.folders[s.Folder]; f != nil {
			f.ids = without(f.ids)
		}
		clear(c.holders)
		c.storeFolder(tx, s.Folder)
	})
}

// Forget drops the record of a deleted snapshot, once its deadlist is empty.
func (c *Catalog) Forget(tx *txn.Tx, id uint64) {
	c.db.Delete(tx, tables.Snapshots.Key(id))
	tx.OnCommit(func() { delete(c.snapshots, id) })
}
