package fsck

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sort"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A snapshot is what fsck keeps of the namespace as it was at one moment. Every change is
// one batch, so records that disagree in a snapshot really do disagree.
type snapshot struct {
	super *records.Super
	infos []inodeInfo // by ino
	// borrowed has the files whose objects are named after another inode, by that one.
	borrowed []borrowing
	// strays are folders that have entries but no inode.
	strays  []uint64
	damaged []string // keys of records that make no sense
	seed    maphash.Seed
	// unfinished has the files whose parity protects nothing.
	unfinished []uint64
	usage      *quota.Recount
	trash      *trash.Recount
	history    *history.Recount
	// shelved counts the inodes that the count of all inodes leaves out.
	shelved uint64
}

type borrowing struct{ objectIno, ino uint64 }

// An inodeInfo is an inode as it is stored, and as the entries describe it.
type inodeInfo struct {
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
	inTrash    bool
	retained   bool // it is kept only for snapshots
	borrows    bool
	reach      reach
}

const lastBit = 63

func (t *inodeInfo) isDir() bool { return t.kind == syscall.S_IFDIR }

func takeSnapshot(ctx context.Context, db txn.Keyspace) (*snapshot, error) {
	s := &snapshot{super: new(records.Super), seed: maphash.MakeSeed(), usage: quota.NewRecount(), trash: trash.NewRecount(), history: history.NewRecount()}
	err := db.Snapshot(func(key string, value []byte) bool {
		if !s.count(key, value) {
			s.damaged = append(s.damaged, key)
		}
		return ctx.Err() == nil
	})
	slices.SortFunc(s.borrowed, func(a, b borrowing) int { return cmp.Compare(a.objectIno, b.objectIno) })
	slices.Sort(s.strays)
	s.strays = slices.Compact(s.strays)
	return s, errors.Join(err, ctx.Err())
}

// count reports whether the record makes sense. Inodes come before the tables that refer to them.
func (s *snapshot) count(key string, value []byte) bool {
	const oneNumber, twoNumbers = 9, 17
	switch tables.Of(key) {
	case tables.Super:
		return records.Decode(key, value, s.super) == nil
	case tables.Inodes:
		return len(key) == oneNumber && s.countInode(key, value)
	case tables.Listings:
		entry := new(wire.Entry)
		if len(key) != twoNumbers {
			return false
		}
		s.addToBalance(tables.Number(key, 0), entry, records.Decode(key, value, entry) == nil && entry.Cookie == tables.Number(key, 1))
	case tables.Names:
		return len(key) > oneNumber && s.countName(key, value)
	case tables.Orphans:
		if len(key) != oneNumber {
			return false
		}
		if t := s.find(tables.Number(key, 0)); t != nil {
			t.orphan = true
		}
	case tables.Quotas, tables.GroupQuotas, tables.PoolQuotas:
		return s.usage.AddRecord(key, value)
	case tables.Trash, tables.TrashQueues, tables.TrashAccounts, tables.Counts:
		return s.trash.AddRecord(key, value)
	case tables.Xattrs:
		return len(key) == oneNumber && records.Decode(key, value, new(wire.Xattrs)) == nil
	}
	return s.history.AddRecord(key, value)
}

func (s *snapshot) countInode(key string, value []byte) bool {
	n, t := new(wire.Inode), inodeInfo{ino: tables.Number(key, 0)}
	sound := records.Decode(key, value, n) == nil && inodes.Sound(key, n)
	if sound {
		s.usage.AddInode(n)
		s.trash.AddInode(n)
		if t.retained = n.Retained && n.Shelved(); len(n.Layers) > 0 {
			t.unseen |= 1 << lastBit
		}
		if t.inTrash = n.InTrash(); n.Shelved() {
			s.shelved++
		}
		t.version, t.nlink, t.kind, t.size, t.parent = n.Version, n.Nlink, n.Type(), n.Size, n.Parent
		for i, end := range slices.Concat(n.Ends, n.Parity.GetEnds()) {
			if end > 0 {
				t.unseen |= 1 << min(i, lastBit)
			}
		}
		if n.HasUnfinishedParity() && n.Nlink > 0 {
			s.unfinished = append(s.unfinished, n.Ino)
		}
		if t.borrows = n.ObjectIno() != n.Ino; t.borrows {
			s.borrowed = append(s.borrowed, borrowing{n.ObjectIno(), n.Ino})
		}
	}
	s.infos = append(s.infos, t)
	return sound
}

func (s *snapshot) countName(key string, value []byte) bool {
	entry := new(wire.Entry)
	if records.Decode(key, value, entry) != nil {
		return false
	}
	entry.Name = tables.NameOf(key)
	child := s.find(entry.Ino)
	dir := s.addToBalance(tables.Number(key, 0), entry, child != nil && (child.kind == entry.Type || child.kind == 0))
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
		dir.badEntries, s.find(cmp.Or(child.dir, dir.ino)).badEntries = true, true
	}
	if child.names++; child.names == 1 || dir.ino == child.parent {
		child.dir, child.cookie = dir.ino, entry.Cookie
	}
	return true
}

// addToBalance puts an entry of either table in its folder's balance, where the two cancel out.
// It returns the folder, if there is one.
func (s *snapshot) addToBalance(ino uint64, entry *wire.Entry, sound bool) *inodeInfo {
	dir := s.find(ino)
	if dir == nil || !dir.isDir() && dir.kind != 0 {
		if len(s.strays) == 0 || s.strays[len(s.strays)-1] != ino {
			s.strays = append(s.strays, ino)
		}
		return nil
	}
	dir.balance ^= maphash.Comparable(s.seed, [4]uint64{maphash.Bytes(s.seed, entry.Name), entry.Ino, uint64(entry.Type), entry.Cookie})
	dir.badEntries = dir.badEntries || !sound
	return dir
}

func (s *snapshot) find(ino uint64) *inodeInfo {
	// The search must not copy an inodeInfo, whose other fields may be changing.
	if at, ok := sort.Find(len(s.infos), func(i int) int { return cmp.Compare(ino, s.infos[i].ino) }); ok {
		return &s.infos[at]
	}
	return nil
}

// owner returns the file whose objects are named after that inode, or nil.
func (s *snapshot) owner(objectIno uint64) *inodeInfo {
	if at, ok := slices.BinarySearchFunc(s.borrowed, objectIno, func(b borrowing, ino uint64) int { return cmp.Compare(b.objectIno, ino) }); ok {
		return s.find(s.borrowed[at].ino)
	}
	if t := s.find(objectIno); t != nil && !t.borrows {
		return t
	}
	return nil
}
