package inodes

import (
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Place is a name in a folder, with what is there now. Its inodes are the attempt's own copies.
type Place struct {
	namespace.Entry
	Name *wire.Name
	// Cookie is the entry's position in the listing, if the name is taken.
	Cookie uint64
	// epoch is that of the entry.
	epoch uint64
}

// Find looks a name up. A name that is free is no error.
func (t *Tx) Find(name *wire.Name) (Place, error) { return t.findEntry(name, false) }

// FindPermissions is to Find as GetPermissions is to Get.
func (t *Tx) FindPermissions(name *wire.Name) (Place, error) { return t.findEntry(name, true) }

func (t *Tx) findEntry(name *wire.Name, partial bool) (p Place, err error) {
	if err := namespace.CheckName(string(name.GetName())); err != nil {
		return p, err
	}
	p.Name = name
	if p.Dir, err = mustBeFolder(t.get(name.Dir, true, name.Name)); err != nil {
		return p, err
	}
	entry, err := t.entryOf(p.Dir, name)
	if entry == nil || err != nil {
		return p, err
	}
	p.Cookie, p.epoch = entry.Cookie, entry.Epoch
	p.Child, err = t.get(entry.Ino, partial, nil)
	return p, err
}

// entryOf returns nil if the name is free. An entry of a folder's own comes before its hidden one.
func (t *Tx) entryOf(dir *wire.Inode, name *wire.Name) (entry *wire.Entry, err error) {
	if wire.InSnapshot(dir.Ino) {
		return t.table.past.Find(t.tx, name)
	}
	if key := tables.NameKey(name.Dir, name.Name); dir.Size > 0 && !t.table.newNames.lacks(key) {
		entry, err = txn.Fetch[wire.Entry](t.table.db, t.tx, key)
	}
	if entry == nil && dir.HasSnapshots && string(name.Name) == wire.SnapshotsEntry {
		entry = &wire.Entry{Ino: t.table.past.Hidden(dir.Ino)}
	}
	return entry, err
}

// Follow returns the inode that a name leads to, or 0. It reads no inode, and asks the guard only about the name.
func (t *Tx) Follow(name *wire.Name) (uint64, error) {
	if t.Guard != nil {
		if err := t.Guard.Inspect(name.Dir, true, name.Name); err != nil {
			return 0, err
		}
	}
	if wire.InSnapshot(name.Dir) {
		entry, err := t.table.past.Find(t.tx, name)
		return entry.GetIno(), err
	}
	entry, err := txn.Fetch[wire.Entry](t.table.db, t.tx, tables.NameKey(name.Dir, name.Name))
	return entry.GetIno(), err
}

// FindFree returns a place where a new entry can go.
func (t *Tx) FindFree(name *wire.Name) (Place, error) {
	p, err := t.Find(name)
	if err == nil {
		err = namespace.CheckFree(p.Entry)
	}
	return p, err
}

// Changing reports whether a change of the name is still being synced.
func (t *Tx) Changing(name *wire.Name) bool {
	_, changing := t.table.db.Durable(tables.NameKey(name.GetDir(), name.GetName()))
	return changing
}

// Attach makes the name lead to n. A name that exists keeps its position in the listing, so
// that a reader under way neither misses it nor sees it twice.
func (t *Tx) Attach(p Place, n *wire.Inode) {
	t.touchEntries(p.Dir)
	entry := &wire.Entry{Ino: n.Ino, Type: n.Type(), Cookie: wire.FirstCookie + p.Dir.Version, Epoch: t.epoch}
	if t.displace(n); p.Child != nil {
		t.unlist(p)
		entry.Cookie = p.Cookie
		namespace.UncountEntry(p.Dir, p.Child.IsDir())
	}
	key := tables.NameKey(p.Dir.Ino, p.Name.Name)
	t.table.newNames.add(key, t.table.numbers.NextIno()) // it does no harm if the attempt aborts
	t.table.db.PutLater(t.tx, key, entry)
	listed := &wire.Entry{Name: p.Name.Name, Ino: entry.Ino, Type: entry.Type, Cookie: entry.Cookie, Epoch: t.epoch}
	t.table.db.PutLater(t.tx, tables.Listings.Key(p.Dir.Ino, entry.Cookie), listed)
	namespace.CountEntry(p.Dir, n)
}

// Detach removes the name. It leaves the link count of the inode that it led to.
func (t *Tx) Detach(p Place) {
	t.touchEntries(p.Dir)
	t.unlist(p)
	t.table.db.Delete(t.tx, tables.NameKey(p.Dir.Ino, p.Name.Name))
	t.table.db.Delete(t.tx, tables.Listings.Key(p.Dir.Ino, p.Cookie))
	namespace.UncountEntry(p.Dir, p.Child.IsDir())
}

func (t *Tx) touchEntries(dir *wire.Inode) {
	t.Touch(dir)
	dir.Mtime = dir.Ctime
}

// Unlink counts the loss of one of the inode's names.
func (t *Tx) Unlink(n *wire.Inode) {
	t.Touch(n)
	if namespace.DropLink(n); n.Nlink == 0 {
		t.Orphan(n)
	}
}
