package meta

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sort"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A census is what fsck keeps of a snapshot of the store. Every change is one
// batch, so records that disagree in a snapshot really do disagree.
type census struct {
	super  *Super
	inodes []tally // by ino
	// borrowed has the files whose objects are named after another inode, by that one.
	borrowed []borrowing
	// strays are folders that have entries but no inode.
	strays  []uint64
	damaged []string // keys of records that make no sense
	seed    maphash.Seed
	audit   audit
}

type borrowing struct{ objectIno, ino uint64 }

// A tally is an inode as it is stored, and as the entries describe it.
type tally struct {
	ino, version uint64
	nlink, kind  uint32 // kind is 0 if the record is damaged
	size         int64  // of a folder
	parent       uint64 // of a folder
	// unseen has a bit for each written object that the check has yet to see whole.
	// The last bit stands for all further objects, and is never cleared.
	unseen uint64

	dir, cookie uint64 // of one entry that leads here
	names       uint32
	subfolders  uint32
	entries     int64
	balance     uint64 // is 0 if the folder's two tables of entries agree

	badEntries bool // some entry of the folder needs a closer look
	orphan     bool // it is to be deleted
	borrows    bool
	reach      reach
}

const lastBit = 63

func (t *tally) isDir() bool { return t.kind == syscall.S_IFDIR }

func (s *Server) takeCensus(ctx context.Context) (*census, error) {
	c := &census{super: new(Super), seed: maphash.MakeSeed(), audit: newAudit()}
	err := s.snapshot(func(key string, value []byte) bool {
		if !c.count(key, value) {
			c.damaged = append(c.damaged, key)
		}
		return ctx.Err() == nil
	})
	slices.SortFunc(c.borrowed, func(a, b borrowing) int { return cmp.Compare(a.objectIno, b.objectIno) })
	slices.Sort(c.strays)
	c.strays = slices.Compact(c.strays)
	return c, errors.Join(err, ctx.Err())
}

// count reports whether the record makes sense. Inodes come before the tables that refer to them.
func (c *census) count(key string, value []byte) bool {
	const oneNumber, twoNumbers = 9, 17
	switch table(key[0]) {
	case superTable:
		return decode(key, value, c.super) == nil
	case inodeTable:
		return len(key) == oneNumber && c.countInode(key, value)
	case listTable:
		entry := new(wire.Entry)
		if len(key) != twoNumbers {
			return false
		}
		c.weigh(keyNumber(key, 0), entry, decode(key, value, entry) == nil && entry.Cookie == keyNumber(key, 1))
	case nameTable:
		return len(key) > oneNumber && c.countName(key, value)
	case orphanTable:
		if len(key) != oneNumber {
			return false
		}
		if t := c.find(keyNumber(key, 0)); t != nil {
			t.orphan = true
		}
	case quotaTable:
		return c.audit.countQuota(key, value)
	case xattrTable:
		return len(key) == oneNumber && decode(key, value, new(wire.Xattrs)) == nil
	}
	return true
}

func (c *census) countInode(key string, value []byte) bool {
	n, t := new(wire.Inode), tally{ino: keyNumber(key, 0)}
	sound := decode(key, value, n) == nil && soundInode(key, n)
	if sound {
		c.audit.countInode(n)
		t.version, t.nlink, t.kind, t.size, t.parent = n.Version, n.Nlink, n.Type(), n.Size, n.Parent
		for i, end := range n.Ends {
			if end > 0 {
				t.unseen |= 1 << min(i, lastBit)
			}
		}
		if t.borrows = n.ObjectIno() != n.Ino; t.borrows {
			c.borrowed = append(c.borrowed, borrowing{n.ObjectIno(), n.Ino})
		}
	}
	c.inodes = append(c.inodes, t)
	return sound
}

func (c *census) countName(key string, value []byte) bool {
	entry := new(wire.Entry)
	if decode(key, value, entry) != nil {
		return false
	}
	entry.Name = []byte(key[len(nameTable.key(0)):])
	child := c.find(entry.Ino)
	dir := c.weigh(keyNumber(key, 0), entry, child != nil && (child.kind == entry.Type || child.kind == 0))
	if dir == nil {
		return true
	}
	if dir.entries++; entry.Type == syscall.S_IFDIR {
		dir.subfolders++
	}
	if child == nil {
		return true
	}
	if child.isDir() && (child.names > 0 || child.ino == wire.RootIno) {
		dir.badEntries, c.find(cmp.Or(child.dir, dir.ino)).badEntries = true, true
	}
	if child.names++; child.names == 1 || dir.ino == child.parent {
		child.dir, child.cookie = dir.ino, entry.Cookie
	}
	return true
}

// weigh puts an entry of either table in its folder's balance, where the two cancel out.
// It returns the folder, if there is one.
func (c *census) weigh(ino uint64, entry *wire.Entry, sound bool) *tally {
	dir := c.find(ino)
	if dir == nil || !dir.isDir() && dir.kind != 0 {
		if len(c.strays) == 0 || c.strays[len(c.strays)-1] != ino {
			c.strays = append(c.strays, ino)
		}
		return nil
	}
	dir.balance ^= maphash.Comparable(c.seed, [4]uint64{maphash.Bytes(c.seed, entry.Name), entry.Ino, uint64(entry.Type), entry.Cookie})
	dir.badEntries = dir.badEntries || !sound
	return dir
}

func (c *census) find(ino uint64) *tally {
	// The search must not copy a tally, whose other fields may be changing.
	if at, ok := sort.Find(len(c.inodes), func(i int) int { return cmp.Compare(ino, c.inodes[i].ino) }); ok {
		return &c.inodes[at]
	}
	return nil
}

// owner returns the file whose objects are named after that inode, or nil.
func (c *census) owner(objectIno uint64) *tally {
	if at, ok := slices.BinarySearchFunc(c.borrowed, objectIno, func(b borrowing, ino uint64) int { return cmp.Compare(b.objectIno, ino) }); ok {
		return c.find(c.borrowed[at].ino)
	}
	if t := c.find(objectIno); t != nil && !t.borrows {
		return t
	}
	return nil
}
