package trash

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/records"
)

const aFolder, aFile, root = syscall.S_IFDIR | 0o777, syscall.S_IFREG, wire.RootIno

type rig struct {
	*filestest.Namespace
	t      *testing.T
	bin    *Bin
	keeper *Keeper
	disk   *wire.Disk
}

func newRig(t *testing.T) *rig {
	r := &rig{Namespace: filestest.New(t), t: t}
	r.Cluster.State.Format = wire.TrashFormat
	quotas, err := quota.Load(r.Table)
	expect.NoError(t, err)
	r.bin, err = Load(r.Files, quotas)
	expect.NoError(t, err)
	r.keeper = &Keeper{Bin: r.bin, Current: func() bool { return true }, Cramped: func() bool { return false }}
	r.set(root, wire.DefaultKeep)
	return r
}

func (r *rig) Reports() map[uint32]*wire.Disk { return map[uint32]*wire.Disk{1: r.disk} }
func (r *rig) Holders(group uint32) []uint32  { return []uint32{group} }
func (r *rig) PoolsOn([]uint32) []layout.Pool { return []layout.Pool{layout.DefaultPool} }

func (r *rig) run(op func(*files.Tx) error) {
	r.t.Helper()
	expect.NoError(r.t, r.Files.Run(r.t.Context(), 0, op))
}

func (r *rig) set(ino uint64, keep wire.Keep) {
	r.run(func(tx *files.Tx) error {
		dir, err := tx.Inodes.Get(ino)
		if err == nil {
			tx.Inodes.SetTrashKeep(dir, keep.Stored())
		}
		return err
	})
}

func (r *rig) remove(dir uint64, name string) {
	r.t.Helper()
	r.run(func(tx *files.Tx) error {
		p, err := tx.Inodes.Find(&wire.Name{Dir: dir, Name: []byte(name)})
		if err != nil {
			return err
		}
		removal, err := r.bin.Prepare(tx, p)
		if err == nil {
			tx.Inodes.Detach(p)
			removal.Unlink()
		}
		return err
	})
}

func (r *rig) makeAndRemove(dir uint64, name string, edit ...func(*wire.Inode)) *wire.Inode {
	n := r.Make(dir, name, aFile, edit...)
	r.remove(dir, name)
	return n
}

func ownedBy(uid uint32) func(*wire.Inode) { return func(n *wire.Inode) { n.Uid = uid } }

// items returns those of a folder, the oldest first.
func (r *rig) items(dir uint64) (items []Item) {
	expect.NoError(r.t, r.Keyspace().Flush())
	expect.NoError(r.t, r.bin.EachPage(dir, func(page []Item) error {
		items = append(items, page...)
		return nil
	}))
	slices.Reverse(items)
	return items
}

func (r *rig) want(dir uint64, names string) {
	r.t.Helper()
	var got []string
	for _, it := range r.items(dir) {
		got = append(got, string(it.Name))
	}
	expect.Equal(r.t, "the trash", strings.Join(got, " "), names)
}

func (r *rig) faults() []Fault {
	recount := NewRecount()
	expect.NoError(r.t, r.Keyspace().Snapshot(func(key string, value []byte) bool {
		if tables.Of(key) == tables.Inodes {
			recount.AddInode(r.Inode(tables.Number(key, 0)))
		} else {
			recount.AddRecord(key, value)
		}
		return true
	}))
	return r.bin.Faults(recount)
}

func TestAFloodPushesOutOnlyItsOwnersOldest(t *testing.T) {
	r := newRig(t)
	r.bin.Bounds = Bounds{User: 40 * itemBytes, All: 1 << 20}
	r.makeAndRemove(root, "other", ownedBy(1))
	large := func(n *wire.Inode) {
		n.Inline, n.Size, n.Layout = true, 9*itemBytes, &wire.Layout{InlineSize: 16 << 10}
	}
	for i := range 6 {
		r.makeAndRemove(root, fmt.Sprint(i), ownedBy(2), large)
	}
	r.want(root, "other 0 1 2 3 4") // the last has outrun the keeper
	expect.NoError(t, r.keeper.Trim(t.Context()))
	r.want(root, "other 1 2 3 4")

	r.bin.Bounds.All = 25 * itemBytes
	expect.NoError(t, r.keeper.Trim(t.Context()))
	r.want(root, "other 3 4")
	expect.Equal(t, "the faults", len(r.faults()), 0)
}

func TestAFloodLeavesRoomForAFolderThatHasItems(t *testing.T) {
	r := newRig(t)
	r.bin.Bounds.User = 8 * itemBytes
	outer := r.Make(root, "outer", aFolder).Ino
	used := r.Make(outer, "used", aFolder).Ino
	r.Make(outer, "unused", aFolder)
	for i := range 11 {
		r.makeAndRemove(used, fmt.Sprint(i))
	}
	r.remove(outer, "unused")
	r.remove(outer, "used")
	r.want(outer, "used")
	r.remove(root, "outer")
	r.want(root, "") // that room has a bound too
}

func TestADamagedQueuePromisesNoRoom(t *testing.T) {
	r := newRig(t)
	r.keeper.Cramped = func() bool { return true }
	r.makeAndRemove(root, "unqueued")
	key := r.items(root)[0].turn().key()
	r.run(func(tx *files.Tx) error {
		r.Keyspace().Delete(tx.Tx, key)
		return nil
	})
	expect.Equal(t, "whether room is promised at first", r.keeper.MakingRoom(), true)
	expect.NoError(t, r.keeper.Trim(t.Context()))
	expect.Equal(t, "whether room is promised after a try", r.keeper.MakingRoom(), false)
}

func TestATimeHoldsBelowItsFolderWhereverThatIsMoved(t *testing.T) {
	r := newRig(t)
	off, outer := r.Make(root, "off", aFolder).Ino, r.Make(root, "outer", aFolder).Ino
	inner := r.Make(outer, "inner", aFolder).Ino
	r.set(off, 0)
	r.makeAndRemove(inner, "kept")
	r.Do(func(tx *inodes.Tx) error {
		from, err := tx.Find(&wire.Name{Dir: root, Name: []byte("outer")})
		if err != nil {
			return err
		}
		to, err := tx.Find(&wire.Name{Dir: off, Name: []byte("outer")})
		if err == nil {
			tx.Touch(from.Child)
			tx.Attach(to, from.Child)
			tx.Detach(from)
		}
		return err
	})
	r.makeAndRemove(inner, "gone")
	r.want(inner, "kept")

	// The folders stay for the sake of what was in them, and take that along when they leave.
	r.remove(outer, "inner")
	r.remove(off, "outer")
	r.want(off, "outer")
	expect.Equal(t, "the folder's time", wire.Keep(r.items(off)[0].Keep), wire.DefaultKeep)
	count, err := r.bin.Discard(t.Context(), r.items(off), func(*files.Tx) error { return nil })
	expect.NoError(t, err)
	expect.Equal(t, "the items that left", count, 3)
}

func TestAnInterruptedDiscardLeavesNothingOutOfReach(t *testing.T) {
	r := newRig(t)
	outer := r.Make(root, "outer", aFolder).Ino
	inner := r.Make(outer, "inner", aFolder).Ino
	for i := range discardsPerTx + 1 {
		r.makeAndRemove(inner, fmt.Sprint(i))
	}
	r.remove(outer, "inner")
	r.remove(root, "outer")
	_, err := r.bin.Discard(t.Context(), r.items(root), func(*files.Tx) error {
		if r.bin.ledger.items < discardsPerTx+3 {
			return syscall.EINTR
		}
		return nil
	})
	expect.Error(t, "the discard", err, syscall.EINTR)
	_, err = r.bin.Discard(t.Context(), r.items(root), func(*files.Tx) error { return nil })
	expect.NoError(t, err)
	expect.Equal(t, "the items after a second one", r.bin.ledger.items, 0)
}

func TestItemsExpireButNotRightAfterARestore(t *testing.T) {
	r := newRig(t)
	r.makeAndRemove(root, "long")
	r.set(root, 1)
	r.bin.ledger.newest += int64(time.Millisecond)
	n := r.makeAndRemove(root, "short")
	due := time.Unix(0, r.items(root)[1].Expiry(0))
	expect.NoError(t, r.keeper.Expire(t.Context()))
	if time.Now().Before(due) {
		r.want(root, "long short")
	}
	time.Sleep(time.Until(due))
	r.Cluster.State.RestoredIno = uint64(time.Now().Add(time.Hour).UnixMicro())
	expect.NoError(t, r.keeper.Expire(t.Context()))
	r.want(root, "long short")
	r.Cluster.State.RestoredIno = 0
	expect.NoError(t, r.keeper.Expire(t.Context()))
	r.want(root, "long")
	expect.Equal(t, "whether it is an orphan", r.Orphans.Due(n.Ino, time.Now().Add(time.Hour)), true)
}

func TestOneShortageTakesOnlyWhatIsLacking(t *testing.T) {
	const mib = 1 << 20
	r := newRig(t)
	for i, group := range []uint32{2, 1, 1, 1} {
		r.makeAndRemove(root, fmt.Sprint(i), filestest.OneObject(10*mib), ownedBy(uint32(9-i)), func(n *wire.Inode) { n.Groups[0], n.Used = group, []int64{10 * mib} })
	}
	r.disk = &wire.Disk{Total: 100 * mib, Available: 20 * mib}
	y := &Yielder{Bin: r.bin, Disks: r, Current: r.keeper.Current}
	for range 3 { // while the file has yet to be deleted
		coming, err := y.MakeRoom(t.Context(), &wire.RoomRequest{Group: 1, Bytes: mib})
		expect.NoError(t, err)
		expect.Equal(t, "whether room is coming", coming, true)
		r.want(root, "0 2 3")
	}
}

func TestAFileThatASnapshotHoldsDoesNotGiveWay(t *testing.T) {
	r := newRig(t)
	r.Make(root, "held", aFile, filestest.OneObject(1<<20), func(n *wire.Inode) { n.Used = []int64{1 << 20} })
	snapshot := &records.Snapshot{Folder: root}
	r.run(func(tx *files.Tx) error { tx.History().Add(tx.Tx, snapshot); return nil })
	r.remove(root, "held")
	r.disk = &wire.Disk{Total: 100 << 20}
	y := &Yielder{Bin: r.bin, Disks: r, Current: r.keeper.Current}
	coming, err := y.MakeRoom(t.Context(), &wire.RoomRequest{Group: 1, Bytes: 4096})
	expect.NoError(t, err)
	expect.Equal(t, "whether room is coming", coming, false)
	r.want(root, "held")

	r.run(func(tx *files.Tx) error { tx.History().Delete(tx.Tx, snapshot); return nil })
	expect.NoError(t, y.Watch(t.Context()))
	r.want(root, "")
}

func TestTheTrashOfAnotherPoolMakesNoChangePossible(t *testing.T) {
	r := newRig(t)
	r.makeAndRemove(root, "here", filestest.OneObject(1<<20), func(n *wire.Inode) { n.Groups[0], n.Used = 1, []int64{1 << 20} })
	r.makeAndRemove(root, "there", filestest.OneObject(1<<30), func(n *wire.Inode) { n.Groups[0], n.Used, n.Layout.Pool = 2, []int64{1 << 30}, "hdd" })
	r.disk = &wire.Disk{Total: 100 << 20, Free: 50 << 20, Available: 50 << 20}
	y := &Yielder{Bin: r.bin, Disks: r, Current: r.keeper.Current}
	for _, c := range []struct {
		bytes int64
		left  string
	}{{80 << 20, "here there"}, {51 << 20, "there"}} {
		_, err := y.MakeRoom(t.Context(), &wire.RoomRequest{Group: 1, Bytes: c.bytes})
		expect.NoError(t, err)
		r.want(root, c.left)
	}
}

func TestAFileThatIsRemovedDuringALookStillGivesWay(t *testing.T) {
	r := newRig(t)
	r.makeAndRemove(root, "before")
	l := r.bin.ledger
	before := l.newest
	r.makeAndRemove(root, "large", filestest.OneObject(1<<20), ownedBy(7), func(n *wire.Inode) { n.Groups[0], n.Used = 1, []int64{1 << 20} })
	r.makeAndRemove(root, "after")
	r.disk = &wire.Disk{Total: 100 << 20}
	y := &Yielder{Bin: r.bin, Disks: r, Current: r.keeper.Current}

	// The look begins with the ledger as it was before the last two removals.
	account, after := l.accounts[7], l.newest
	r.Keyspace().Locked(func() { l.newest = before; delete(l.accounts, 7) })
	expect.NoError(t, y.Watch(t.Context()))
	r.Keyspace().Locked(func() { l.newest, l.accounts[7] = after, account })
	expect.NoError(t, y.Watch(t.Context()))
	r.want(root, "before after")
}

func TestRepairsDeleteNoInode(t *testing.T) {
	r := newRig(t)
	unqueued, lost, missing := r.makeAndRemove(root, "unqueued"), r.makeAndRemove(root, "lost"), r.makeAndRemove(root, "missing")
	items := r.items(root)
	r.run(func(tx *files.Tx) error {
		for _, key := range []string{items[0].turn().key(), items[1].turn().itemKey(), tables.Inodes.Key(missing.Ino)} {
			r.Keyspace().Delete(tx.Tx, key)
		}
		return nil
	})
	faults := r.faults()
	expect.Equal(t, "the faults", len(faults), 6)
	for _, f := range faults {
		r.run(func(tx *files.Tx) error {
			_, err := f.Repair(tx)
			return err
		})
	}
	expect.Equal(t, "the faults after the repairs", len(r.faults()), 0)
	r.want(root, "unqueued")
	expect.Equal(t, "the names in the trash", fmt.Sprint(r.Inode(unqueued.Ino).TrashLinks, r.Inode(lost.Ino).TrashLinks), "1 0")
	expect.Equal(t, "the orphans", r.Orphans.Count(), 0)
}

func TestAShelvedFileIsGoneOnlyOnceItsLastWriterHasLetGo(t *testing.T) {
	r := newRig(t)
	ctx, ino := t.Context(), r.makeAndRemove(root, "f").Ino
	session := r.Open(ctx)
	get := func(tx *files.Tx) error {
		_, err := tx.Inodes.Get(ino)
		return err
	}
	expect.NoError(t, r.Files.Run(ctx, session, func(tx *files.Tx) error {
		n, err := tx.Inodes.Get(ino)
		if err == nil {
			tx.Call.Grant(ino, wire.Lease_LEASE_EXCLUSIVE, false)
			tx.BeginWriting(n, wire.Writing_WRITING_EXCLUSIVE)
			n.HiddenAt = 1 // long ago
		}
		return err
	}))
	expect.NoError(t, r.Files.Run(ctx, session, get))
	expect.NoError(t, r.Files.Run(ctx, session, func(tx *files.Tx) error { return tx.Release(&wire.Held{Ino: ino, Seq: math.MaxUint64}) }))
	expect.Equal(t, "how it is being written", r.Inode(ino).Writing, wire.Writing_WRITING_NONE)
	expect.Error(t, "its use afterwards", r.Files.Run(ctx, session, get), syscall.ESTALE)
}
