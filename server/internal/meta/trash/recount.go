package trash

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// A Recount compares the records of the trash with each other and with the inodes, as fsck finds them at
// one moment. It must be given them in the order of their keys. Where they disagree, the items are right.
type Recount struct {
	// unqueued has the items whose turns have not been seen, and strays the turns that have no item.
	unqueued map[turn]struct{}
	strays   []turn
	// links counts the items of each inode that has not been seen.
	links map[uint64][]turn
	// These have what was counted, less what is stored.
	items   map[queue]int64
	content map[uint32]int64
	shelf   inodes.Shelf
	pools   map[string]int64 // the shelf's disk in each but the default

	miscounted []miscount
}

type miscount struct {
	ino             uint64
	stored, counted uint32
}

// NewRecount returns an empty recount.
func NewRecount() *Recount {
	return &Recount{unqueued: map[turn]struct{}{}, links: map[uint64][]turn{}, items: map[queue]int64{}, content: map[uint32]int64{}, pools: map[string]int64{}}
}

// AddRecord takes a record of the trash or the counts of the inodes, and reports whether it makes sense.
func (r *Recount) AddRecord(key string, value []byte) (sound bool) {
	switch tables.Of(key) {
	case tables.Trash:
		var it Item
		if it, sound = decodeItem(key, value); sound {
			t := it.turn()
			r.unqueued[t], r.links[t.ino] = struct{}{}, append(r.links[t.ino], t)
			r.items[t.queue]++
		}
	case tables.TrashQueues:
		var t turn
		t, sound = decodeTurn(key, value)
		if _, has := r.unqueued[t]; !has && sound {
			r.strays = append(r.strays, t)
		}
		delete(r.unqueued, t)
	case tables.TrashAccounts:
		// One that is damaged has not been loaded, and so is as good as empty.
		uid, account, _ := decodeAccount(key, value)
		for keep, items := range account.GetItems() {
			r.items[queue{uid, wire.Keep(keep)}] -= items
		}
		r.content[uid], sound = r.content[uid]-account.GetContent(), true
	case tables.Counts:
		if c := new(records.Counts); records.Decode(key, value, c) == nil {
			r.shelf = r.shelf.Plus(inodes.Shelf{Inodes: c.ShelvedInodes, Bytes: c.ShelvedBytes, Disk: c.ShelvedDisk}, -1)
			for pool, disk := range c.ShelvedDiskByPool {
				r.pools[pool] -= disk
			}
		}
		sound = true
	}
	return sound
}

// AddInode takes an inode that makes sense.
func (r *Recount) AddInode(n *wire.Inode) {
	if counted := uint32(len(r.links[n.Ino])); counted != n.TrashLinks {
		r.miscounted = append(r.miscounted, miscount{n.Ino, n.TrashLinks, counted})
	}
	delete(r.links, n.Ino)
	if bytes := inodes.UsageOf(n).Trashed; bytes != 0 {
		r.content[n.Uid] += bytes
	}
	r.shelf = r.shelf.Plus(inodes.ShelfOf(n), 1)
	if pool := inodes.PoolOf(n); pool != "" {
		r.pools[pool] += inodes.ShelfOf(n).Disk
	}
}

// A Fault is something wrong in the trash. Its repair deletes no inode, and stays right whatever has changed
// since the recount, or else reports false.
type Fault struct {
	// Ino may be 0.
	Ino    uint64
	Detail string
	Repair func(*files.Tx) (bool, error)
}

// Faults returns what a complete recount has found. The counts come first, since the other repairs change those.
func (b *Bin) Faults(r *Recount) []Fault {
	faults := b.countFaults(r)
	for _, t := range r.strays {
		faults = append(faults, Fault{t.ino, "a queue of the trash has an entry that its folder lacks", func(tx *files.Tx) (bool, error) {
			b.db.Delete(tx.Tx, t.key())
			return true, nil
		}})
	}
	for t := range r.unqueued {
		faults = append(faults, Fault{t.ino, "an entry of the trash is in no queue, and would never expire", b.ifStillThere(t, func(tx *files.Tx) {
			b.putTurn(tx, t)
			tx.OnCommit(func() { b.ledger.rewind(t) })
		})})
	}
	for _, ino := range slices.Sorted(maps.Keys(r.links)) {
		for _, t := range r.links[ino] {
			faults = append(faults, Fault{ino, "an entry of the trash leads to an inode that does not exist", b.ifStillThere(t, func(tx *files.Tx) { b.take(tx, t) })})
		}
	}
	for _, m := range r.miscounted {
		faults = append(faults, Fault{m.ino, fmt.Sprintf("it has %d names in the trash, but counts %d", m.counted, m.stored), m.repair})
	}
	return faults
}

func (b *Bin) ifStillThere(t turn, repair func(*files.Tx)) func(*files.Tx) (bool, error) {
	return func(tx *files.Tx) (bool, error) {
		has, err := b.has(tx, t)
		if has {
			repair(tx)
		}
		return has, err
	}
}

// repair makes no orphan. An inode that it leaves with no name at all is then found as unreachable.
func (m miscount) repair(tx *files.Tx) (bool, error) {
	n, err := tx.Inodes.GetOrNil(m.ino)
	if err != nil || n == nil || n.TrashLinks != m.stored {
		return false, err
	}
	tx.Inodes.SetTrashLinks(n, m.counted)
	return true, nil
}

func (b *Bin) countFaults(r *Recount) (faults []Fault) {
	add := func(correct func(*files.Tx), format string, args ...any) {
		faults = append(faults, Fault{0, fmt.Sprintf(format, args...), func(tx *files.Tx) (bool, error) {
			tx.OnCommit(func() { correct(tx) })
			return true, nil
		}})
	}
	for q, short := range r.items {
		if short != 0 {
			add(func(tx *files.Tx) { b.ledger.addItems(tx.Tx, q, short) }, "the count of user %d's entries in the trash is off by %d", q.uid, -short)
		}
	}
	for uid, short := range r.content {
		if short != 0 {
			add(func(tx *files.Tx) { b.ledger.addContent(tx.Tx, uid, short) }, "the count of user %d's content in the trash is off by %d bytes", uid, -short)
		}
	}
	if r.shelf != (inodes.Shelf{}) {
		add(func(tx *files.Tx) { b.files.Inodes.Counts.AddToShelf(tx.Tx, r.shelf) }, "the totals of the trash are off by %d inodes and %d bytes", -r.shelf.Inodes, -r.shelf.Bytes)
	}
	for pool, short := range r.pools {
		if short != 0 {
			add(func(tx *files.Tx) { b.files.Inodes.Counts.AddToShelfIn(tx.Tx, pool, short) }, "the total of the trash in pool %s is off by %d bytes", pool, -short)
		}
	}
	return faults
}
