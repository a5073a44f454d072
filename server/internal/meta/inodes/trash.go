package inodes

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// This file has what the trash does to inodes. Package trash has its own records and rules.
//
// An inode exists while it has a name in a folder or in the trash. One that has names only in the
// trash is first an orphan like any other, and counts for its quotas while a program has it open.
// Then it is shelved, and not deleted. When its last name leaves the trash it is an orphan again.

// A Shelf adds up inodes that are shelved.
type Shelf struct {
	// Bytes is what one copy takes, and Disk what all copies take on I/O servers.
	Inodes, Bytes, Disk int64
}

// ShelfOf returns what an inode adds to the shelf. One that only snapshots keep adds nothing.
func ShelfOf(n *wire.Inode) (s Shelf) {
	if !n.Shelved() || n.Retained {
		return s
	}
	s.Inodes, s.Bytes, s.Disk = 1, n.Taken(), n.Disk()
	return s
}

// Plus returns the sum of s and of other taken that many times.
func (s Shelf) Plus(other Shelf, times int64) Shelf {
	return Shelf{s.Inodes + times*other.Inodes, s.Bytes + times*other.Bytes, s.Disk + times*other.Disk}
}

// trashedContent returns the bytes of content that the metadata has only for the sake of the trash.
func trashedContent(n *wire.Inode) (bytes int64) {
	if !n.InTrash() {
		return 0
	}
	if n.Inline {
		bytes = min(n.Size, max(n.Layout.GetInlineSize(), 0))
	}
	return bytes + int64(len(n.Target)) + int64(n.XattrBytes)
}

// Shelf returns the totals of the inodes that are shelved.
func (c *Counts) Shelf() Shelf {
	counts := c.inline.Get()
	return Shelf{counts.ShelvedInodes, counts.ShelvedBytes, counts.ShelvedDisk}
}

// AddToShelf changes those totals. Outside this package only fsck has reason to.
func (c *Counts) AddToShelf(tx *txn.Tx, more Shelf) {
	sum, counts := c.Shelf().Plus(more, 1), c.inline.Edit(tx)
	counts.ShelvedInodes, counts.ShelvedBytes, counts.ShelvedDisk = sum.Inodes, sum.Bytes, sum.Disk
}

// ShelfIn returns the part of the shelf's disk that is in a pool. The default pool has what no other has.
func (c *Counts) ShelfIn(pool layout.Pool) int64 {
	counts := c.inline.Get()
	if pool != layout.DefaultPool {
		return counts.ShelvedDiskByPool[string(pool)]
	}
	rest := counts.ShelvedDisk
	for _, disk := range counts.ShelvedDiskByPool {
		rest -= disk
	}
	return rest
}

// AddToShelfIn is [Counts.AddToShelf] for the part in a pool, as an inode's [Usage] names that.
func (c *Counts) AddToShelfIn(tx *txn.Tx, pool string, disk int64) {
	if pool == "" || disk == 0 {
		return
	}
	counts := c.inline.Edit(tx)
	if counts.ShelvedDiskByPool == nil {
		counts.ShelvedDiskByPool = map[string]int64{}
	}
	if counts.ShelvedDiskByPool[pool] += disk; counts.ShelvedDiskByPool[pool] == 0 {
		delete(counts.ShelvedDiskByPool, pool)
	}
}

// A Hider knows whether the caller may still use an inode that is shelved.
type Hider interface {
	Hides(*wire.Inode) bool
}

// AddTrashLink counts a name that the inode gets in the trash. The caller marks it as changed.
func (t *Tx) AddTrashLink(n *wire.Inode, xattrs *wire.Xattrs) {
	n.TrashLinks++
	noteXattrBytes(n, xattrs)
}

func noteXattrBytes(n *wire.Inode, xattrs *wire.Xattrs) {
	if n.XattrBytes = 0; n.TrashLinks > 0 && len(xattrs.GetList()) > 0 {
		n.XattrBytes = uint32(proto.Size(xattrs))
	}
}

// SetTrashLinks sets how many names an inode has in the trash. It leaves the version alone, since no
// client looks at those.
func (t *Tx) SetTrashLinks(n *wire.Inode, links uint32) {
	if n.TrashLinks = links; links == 0 {
		n.XattrBytes = 0
	}
	t.Amend(n)
}

// DropTrashLink counts a name that leaves the trash for good.
func (t *Tx) DropTrashLink(n *wire.Inode) {
	if t.SetTrashLinks(n, n.TrashLinks-1); n.Nlink == 0 && n.TrashLinks == 0 {
		t.Orphan(n)
	}
}

// Relink turns one of the names that a file has in the trash into one that the caller will attach.
func (t *Tx) Relink(n *wire.Inode) {
	if n.Nlink == 0 && !n.Shelved() {
		t.Adopt(n)
	}
	t.SetTrashLinks(n, n.TrashLinks-1)
	n.Nlink, n.HiddenAt = n.Nlink+1, 0
	t.Touch(n)
}

// Reincarnate returns a new folder that takes the place of one in the trash, with all that was
// removed from that. The old one can't be used again, since a kernel that still has a removed
// folder never lets anything be made or listed in it.
func (t *Tx) Reincarnate(old *wire.Inode, xattrs *wire.Xattrs) *wire.Inode {
	n := t.New(old.Mode, old.Uid, old.Gid)
	n.Atime, n.Mtime, n.Btime, n.Layout = old.Atime, old.Mtime, old.Btime, old.Layout
	n.TrashKeep, n.TrashUntil, n.TrashOf = old.TrashKeep, old.TrashUntil, old.TrashIno()
	t.InitXattrs(n, xattrs)
	old.TrashUntil = 0
	t.DropTrashLink(old)
	return n
}

// UnlinkAndShelve is [Tx.Unlink] of the last name of an inode that stays in the trash, followed by
// [Tx.Shelve]. It spares the orphan's record.
func (t *Tx) UnlinkAndShelve(n *wire.Inode) {
	t.Touch(n)
	namespace.DropLink(n)
	t.shelve(n, t.tx.Now.Add(OrphanDelay))
}

// Shelve ends an orphan's wait for its deletion, since the trash keeps it.
func (t *Tx) Shelve(n *wire.Inode) {
	t.shelve(n, t.tx.Now)
	t.Adopt(n)
}

func (t *Tx) shelve(n *wire.Inode, hiddenAt time.Time) {
	n.HiddenAt, n.Tree = hiddenAt.UnixNano(), 0
	t.Amend(n)
}

// SetTrashKeep sets [wire.Inode.TrashKeep]. It leaves the version alone, since no client looks at that.
func (t *Tx) SetTrashKeep(dir *wire.Inode, stored uint32) {
	dir.TrashKeep = stored
	t.Amend(dir)
}
