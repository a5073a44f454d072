package history

import (
	"slices"
	"sort"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// maxRemembered bounds the folders whose holders are remembered.
	maxRemembered = 256 << 10
	// maxDepth ends a walk around a cycle of folders.
	maxDepth = inodes.MaxPath
)

// after returns the ids of a sorted list that are above an epoch.
func after(ids []uint64, epoch uint64) []uint64 {
	return ids[sort.Search(len(ids), func(i int) bool { return ids[i] > epoch }):]
}

// upTo returns the others.
func upTo(ids []uint64, epoch uint64) []uint64 {
	return slices.Clip(ids[:len(ids)-len(after(ids, epoch))])
}

func last(ids []uint64) uint64 {
	if len(ids) == 0 {
		return 0
	}
	return ids[len(ids)-1]
}

// placeKnown reports whether an inode's only name is in its parent.
func placeKnown(n *wire.Inode) bool { return n.IsDir() || n.Nlink == 1 && n.Parent != 0 }

// folder reads a folder on the way up. It returns nil if that is damaged or gone.
func (c *Catalog) folder(tx *txn.Tx, ino uint64) (*wire.Inode, error) {
	dir, err := txn.Fetch[wire.Inode](c.db, tx, tables.Inodes.Key(ino))
	if txn.IsRetry(err) {
		return nil, err
	} else if err != nil || dir == nil || !dir.IsDir() {
		return nil, nil
	}
	return dir, nil
}

// holdersAt returns the snapshots that hold the folder with that number, in order. Where the way
// up is broken, that is all of them.
func (c *Catalog) holdersAt(tx *txn.Tx, ino uint64, depth int) ([]uint64, error) {
	if ids, known := c.holders[ino]; known {
		return ids, nil
	}
	dir, err := c.folder(tx, ino)
	if dir == nil || depth > maxDepth {
		return c.alive, err
	}
	return c.holdersOf(tx, dir, depth)
}

func (c *Catalog) holdersOf(tx *txn.Tx, dir *wire.Inode, depth int) (ids []uint64, err error) {
	if ids, known := c.holders[dir.Ino]; known {
		return ids, nil
	}
	if dir.Ino != wire.RootIno && dir.Nlink > 0 && dir.Placed < last(c.alive) {
		if ids, err = c.holdersAt(tx, dir.Parent, depth+1); err != nil {
			return nil, err
		}
		ids = after(ids, dir.Placed)
	}
	if own := c.idsOf(dir.Ino); len(own)+len(dir.FormerSnapshots) > 0 {
		ids = slices.DeleteFunc(slices.Concat(ids, own, dir.FormerSnapshots), func(id uint64) bool { return c.Alive(id) == nil })
		slices.Sort(ids)
		ids = slices.Compact(ids)
	}
	if len(c.holders) >= maxRemembered {
		clear(c.holders)
	}
	c.holders[dir.Ino] = slices.Clip(ids)
	return c.holders[dir.Ino], nil
}

// current returns a stored inode as a version with no inode, or nil if no snapshot can hold it as it is.
func (c *Catalog) current(tx *txn.Tx, n *wire.Inode) (_ *records.Version, err error) {
	newest := last(c.alive)
	var ids []uint64
	switch {
	case n.Epoch >= newest || n.Nlink == 0:
		return nil, nil
	case !placeKnown(n):
		return &records.Version{Until: newest, UnsureUntil: newest}, nil
	case n.IsDir():
		ids, err = c.holdersOf(tx, n, 0)
	default:
		ids, err = c.holdersAt(tx, n.Parent, 0)
	}
	if ids = after(ids, n.Epoch); len(ids) == 0 {
		return nil, err
	}
	return &records.Version{Until: last(ids), Snapshots: ids}, nil
}

// NewestHolder returns the newest snapshot, up to a limit, that may still hold a version, or 0.
func (c *Catalog) NewestHolder(v *records.Version, limit uint64) uint64 {
	unsure := last(after(upTo(c.alive, min(v.UnsureUntil, limit)), v.Inode.GetEpoch()))
	for _, id := range slices.Backward(upTo(v.Snapshots, limit)) {
		if c.Alive(id) != nil {
			return max(id, unsure)
		}
	}
	return unsure
}

// Holds reports whether a snapshot may hold a version.
func Holds(snapshot uint64, v *records.Version) bool {
	_, sure := slices.BinarySearch(v.Snapshots, snapshot)
	return sure || v.Inode.GetEpoch() < snapshot && snapshot <= v.UnsureUntil
}

// A Tree tells which inodes a snapshot of one folder would hold. It is good for one attempt.
type Tree struct {
	catalog *Catalog
	tx      *txn.Tx
	below   map[uint64]bool
}

// Tree returns that of a folder.
func (c *Catalog) Tree(tx *txn.Tx, folder uint64) Tree {
	below := map[uint64]bool{wire.RootIno: false}
	below[folder] = true
	return Tree{c, tx, below}
}

// MayHave is true for each inode of which [Catalog.Watch] would later take it that the snapshot may hold it.
func (t Tree) MayHave(n *wire.Inode) (bool, error) {
	switch {
	case n.Nlink == 0 || !placeKnown(n):
		return n.Nlink > 0, nil
	case n.IsDir():
		return t.has(n.Ino, 0)
	}
	return t.has(n.Parent, 0)
}

func (t Tree) has(ino uint64, depth int) (below bool, _ error) {
	if below, known := t.below[ino]; known {
		return below, nil
	}
	dir, err := t.catalog.folder(t.tx, ino)
	if dir == nil || depth > maxDepth {
		return true, err
	}
	below, err = t.has(dir.Parent, depth+1)
	t.below[ino] = below
	return below, err
}
