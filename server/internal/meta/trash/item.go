package trash

import (
	"math"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// An Item is a name that was removed.
type Item struct {
	*records.TrashItem
	// Folder is the [wire.Inode.TrashIno] of the folder that had the name.
	Folder uint64
	// Removed is in nanoseconds since 1970, and is different for each item.
	Removed int64
}

// Expiry returns when the item is due to leave, given [Bin.RestoredAt].
func (it Item) Expiry(restoredAt int64) int64 {
	return max(it.Removed, restoredAt) + int64(wire.Keep(it.Keep).Duration())
}

// A queue names the items that have one owner and one time to keep.
type queue struct {
	uid  uint32
	keep wire.Keep
}

// A turn is an item as its queue has it, which is enough to discard it.
type turn struct {
	queue
	removed     int64
	folder, ino uint64
}

func (it Item) turn() turn {
	return turn{queue{it.Uid, wire.Keep(it.Keep)}, it.Removed, it.Folder, it.Ino}
}

func (q queue) keyAt(removed int64) string {
	return tables.TrashQueues.Key(uint64(q.uid), uint64(q.keep), uint64(removed))
}

func (t turn) key() string     { return t.keyAt(t.removed) }
func (t turn) itemKey() string { return itemKey(t.folder, t.removed) }

func itemKey(folder uint64, removed int64) string { return tables.Trash.Key(folder, ^uint64(removed)) }

func decodeItem(key string, value []byte) (_ Item, sound bool) {
	record := new(records.TrashItem)
	if len(key) != len(itemKey(0, 0)) || records.Decode(key, value, record) != nil || record.Ino == 0 {
		return Item{}, false
	}
	return Item{record, tables.Number(key, 0), int64(^tables.Number(key, 1))}, true
}

func decodeTurn(key string, value []byte) (_ turn, sound bool) {
	record := new(records.TrashTurn)
	if len(key) != len(queue{}.keyAt(0)) || records.Decode(key, value, record) != nil || record.Ino == 0 {
		return turn{}, false
	}
	q := queue{uint32(tables.Number(key, 0)), wire.Keep(tables.Number(key, 1))}
	return turn{q, int64(tables.Number(key, 2)), record.Folder, record.Ino}, true
}

// EachPage visits the stored items of a folder, the newest first. It leaves a damaged one to fsck.
// It must be called without the lock.
func (b *Bin) EachPage(folder uint64, visit func([]Item) error) error {
	from, to := itemKey(folder, math.MaxInt64), itemKey(folder, 0)
	for {
		var page []Item
		err := b.db.ScanRaw(from, to, func(key string, value []byte) bool {
			if it, sound := decodeItem(key, value); sound {
				page, from = append(page, it), key+"\x00"
			}
			return len(page) < inodes.PageEntries
		})
		full := len(page) == inodes.PageEntries
		if err == nil && len(page) > 0 {
			err = visit(page)
		}
		if err != nil || !full {
			return err
		}
	}
}

// Preload brings the records of items, and their inodes, into the cache.
func (b *Bin) Preload(items []Item) error { return b.preload(turnsOf(items)) }

func (b *Bin) preload(turns []turn) error {
	keys := make([]string, 0, 2*len(turns))
	for _, t := range turns {
		keys = append(keys, t.itemKey(), tables.Inodes.Key(t.ino))
	}
	return b.db.Load(keys...)
}

// inodesOf returns the stored inode of each turn, or an empty one if that is gone or damaged.
func (b *Bin) inodesOf(turns []turn) ([]*wire.Inode, error) {
	keys := make([]string, len(turns))
	for i, t := range turns {
		keys[i] = tables.Inodes.Key(t.ino)
	}
	values, err := b.db.StoredAll(keys)
	list := make([]*wire.Inode, len(values))
	for i, value := range values {
		if list[i] = new(wire.Inode); records.Decode(keys[i], value, list[i]) != nil {
			list[i].Reset()
		}
	}
	return list, err
}

// Inodes returns the stored inode of each item, or an empty one if that is gone or damaged. It must be
// called without the lock.
func (b *Bin) Inodes(items []Item) ([]*wire.Inode, error) { return b.inodesOf(turnsOf(items)) }

func turnsOf(items []Item) []turn {
	turns := make([]turn, len(items))
	for i, it := range items {
		turns[i] = it.turn()
	}
	return turns
}
