package inodes

import (
	"cmp"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Tx is one attempt's view of a namespace. It has its own copies of the inodes that it
// gets, and stores those that are marked as changed when the attempt commits.
type Tx struct {
	tx    *txn.Tx
	table *Table
	open  []openInode
	now   int64
	epoch uint64
	// Guard, if it is set, is asked before the attempt gets an inode.
	Guard Guard
	// Hider, if it is set, makes shelved inodes seem deleted.
	Hider Hider
	// ReadsSnapshots lets the attempt get the inodes of snapshots, none of which it may then change.
	ReadsSnapshots bool
}

// A Guard knows of the inodes whose latest changes only a client has so far.
type Guard interface {
	// Inspect returns a retry until an inode is up to date: all of it, or with partial its
	// permissions and the entry of that name, which may be nil.
	Inspect(ino uint64, partial bool, name []byte) error
}

type openInode struct {
	*wire.Inode
	stored Usage // as the observers last saw it
	// changed has raised the version, and amended has not.
	changed, amended bool
	watch            Watch // may be nil
}

// Begin returns an attempt's view of the namespace. It must be called at most once in each.
func (t *Table) Begin(tx *txn.Tx) *Tx {
	view := &Tx{tx: tx, table: t, now: tx.Now.UnixNano()}
	if t.past != nil {
		view.epoch = t.past.Epoch()
	}
	tx.Join((*buffer)(view))
	return view
}

// A buffer is a Tx as package txn sees it.
type buffer Tx

func (b *buffer) Dirty() bool {
	return slices.ContainsFunc(b.open, func(n openInode) bool { return n.changed })
}

func (b *buffer) Flush() {
	for i, n := range b.open {
		if !n.changed && !n.amended {
			continue
		}
		if n.changed {
			if n.Epoch = b.epoch; n.watch != nil {
				n.watch.Changing(n.Inode)
			}
		}
		b.table.db.PutLater(b.tx, tables.Inodes.Key(n.Ino), n.Inode)
		b.open[i] = openInode{Inode: n.Inode, stored: UsageOf(n.Inode), watch: n.watch}
		b.table.Counts.change(b.tx, n.stored, b.open[i].stored)
		for _, o := range b.table.observers {
			o.Stored(b.tx, n.Inode, n.stored)
		}
	}
}

// Txn returns the transaction that the view is part of.
func (t *Tx) Txn() *txn.Tx { return t.tx }

func (t *Tx) find(n *wire.Inode) *openInode {
	for i := range t.open {
		if t.open[i].Inode == n {
			return &t.open[i]
		}
	}
	return nil
}

// Get returns the attempt's own copy of an inode. It fails with ESTALE if there is none.
func (t *Tx) Get(ino uint64) (*wire.Inode, error) { return t.get(ino, false, nil) }

// GetPermissions is Get for a caller that needs neither the times nor the counts of a folder.
func (t *Tx) GetPermissions(ino uint64) (*wire.Inode, error) { return t.get(ino, true, nil) }

func (t *Tx) get(ino uint64, partial bool, name []byte) (*wire.Inode, error) {
	if t.Guard != nil {
		if err := t.Guard.Inspect(ino, partial, name); err != nil {
			return nil, err
		}
	}
	for _, n := range t.open {
		if n.Ino == ino {
			return n.Inode, nil
		}
	}
	n, err := t.Read(ino)
	if err == nil && n.Shelved() && t.Hider != nil && t.Hider.Hides(n) {
		return new(wire.Inode), syscall.ESTALE
	}
	if err != nil || wire.InSnapshot(ino) {
		return n, err
	}
	var watch Watch
	if t.table.past != nil {
		watch, err = t.table.past.Watch(t.tx, n)
	}
	if err == nil {
		t.open = append(t.open, openInode{Inode: n, stored: UsageOf(n), watch: watch})
	}
	return n, err
}

// GetOrNil is Get for an inode that may not exist.
func (t *Tx) GetOrNil(ino uint64) (*wire.Inode, error) {
	n, err := t.Get(ino)
	if errors.Is(err, syscall.ESTALE) {
		return nil, nil
	}
	return n, err
}

// GetFolder is Get for an inode that must be a folder.
func (t *Tx) GetFolder(ino uint64) (*wire.Inode, error) { return mustBeFolder(t.Get(ino)) }

func mustBeFolder(dir *wire.Inode, err error) (*wire.Inode, error) {
	if err == nil && !dir.IsDir() {
		err = syscall.ENOTDIR
	}
	return dir, err
}

// Read returns an inode that the attempt will not change.
func (t *Tx) Read(ino uint64) (*wire.Inode, error) {
	if wire.InSnapshot(ino) {
		return t.readHeld(ino)
	}
	n, err := txn.Fetch[wire.Inode](t.table.db, t.tx, tables.Inodes.Key(ino))
	if n == nil {
		return new(wire.Inode), cmp.Or[error](err, syscall.ESTALE)
	}
	return n, err
}

// PreferDurable makes Get return a folder as it is on the disk, if newer changes to it are
// still being synced. The reply then need not wait for those, of which nobody has been told
// yet. It has no effect once the attempt has got any inode.
func (t *Tx) PreferDurable(ino uint64) {
	if len(t.open) > 0 {
		return
	}
	key, dir := tables.Inodes.Key(ino), new(wire.Inode)
	if value, changing := t.table.db.Durable(key); changing && value != nil && records.Decode(key, value, dir) == nil && dir.IsDir() {
		t.open = append(t.open, openInode{Inode: dir, stored: UsageOf(dir)})
	}
}

// New makes an inode with one link and no name. A folder has two links.
func (t *Tx) New(mode, uid, gid uint32) *wire.Inode {
	return t.NewNumbered(t.table.numbers.NewIno(t.tx), mode, uid, gid)
}

// NewRoot makes the root folder of a new namespace, whose trash keeps what is removed for that long.
func (t *Tx) NewRoot(uid, gid uint32, keep wire.Keep) {
	root := t.NewNumbered(wire.RootIno, syscall.S_IFDIR|0o755, uid, gid)
	root.Parent, root.TrashKeep = wire.RootIno, uint32(keep)
}

// NewNumbered is New for a number that the caller knows to be unused.
func (t *Tx) NewNumbered(ino uint64, mode, uid, gid uint32) *wire.Inode {
	n := namespace.NewInode(ino, mode, uid, gid, t.now)
	t.open = append(t.open, openInode{Inode: n, changed: true})
	return n
}

// Save marks an inode as changed, in a way that programs need not see.
func (t *Tx) Save(n *wire.Inode) {
	if open := t.find(n); open != nil && !open.changed {
		open.changed = true
		n.Version++
	}
}

// SetTime sets the time of the attempt's changes, for those that a client has made earlier.
func (t *Tx) SetTime(now int64) { t.now = now }

// Touch marks an inode as changed now.
func (t *Tx) Touch(n *wire.Inode) {
	namespace.Touch(n, t.now)
	t.Save(n)
}

// Retag puts an inode in a quota tree. It leaves the version alone, since no client looks at the tag.
func (t *Tx) Retag(n *wire.Inode, tree uint64) {
	n.Tree = tree
	t.Amend(n)
}

// NoteRead sets an inode's access time. It leaves the version alone, so that all that clients
// have cached of that version stays true.
func (t *Tx) NoteRead(n *wire.Inode, atime int64) {
	n.Atime = atime
	t.Amend(n)
}

// Amend marks an inode as changed, but leaves its version alone. Snapshots save nothing for that.
func (t *Tx) Amend(n *wire.Inode) {
	if open := t.find(n); open != nil {
		open.amended = true
	}
}

// SetUsed records the disk that one of a file's objects takes. It leaves the version alone, since
// an honest writer reports the same with its next commit.
func (t *Tx) SetUsed(n *wire.Inode, index int, bytes int64) {
	used := make([]int64, len(n.Groups))
	if copy(used, n.Used); used[index] == bytes {
		return
	}
	used[index], n.Used = bytes, used
	if open := t.find(n); open != nil {
		open.amended = true
	}
}

// StoredUsage returns what an inode counted for before the attempt changed it.
func (t *Tx) StoredUsage(n *wire.Inode) Usage {
	if open := t.find(n); open != nil {
		return open.stored
	}
	return UsageOf(n)
}

// Delete deletes an orphan that the attempt has not changed, with its content and xattrs.
func (t *Tx) Delete(n *wire.Inode) error {
	if n.Inline {
		if err := t.PutInlineData(n, nil); err != nil {
			return err
		}
	}
	if err := t.PutXattrs(n, &wire.Xattrs{}); err != nil {
		return err
	}
	t.table.db.Delete(t.tx, tables.Inodes.Key(n.Ino))
	t.Adopt(n)
	t.tx.OnCommit(func() {
		t.table.Counts.change(t.tx, UsageOf(n), Usage{})
		for _, o := range t.table.observers {
			o.Deleted(t.tx, n)
		}
	})
	return nil
}
