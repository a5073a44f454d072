package inodes

import (
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// FirstCookie leaves the cookies below it to "." and "..".
const FirstCookie = 3

// A Place is a name in a folder, with what is there now. Its inodes are the attempt's own copies.
type Place struct {
	namespace.Entry
	Name *wire.Name
	// Cookie is the entry's position in the listing, if the name is taken.
	Cookie uint64
}

// Find looks a name up. A name that is free is no error.
func (t *Tx) Find(name *wire.Name) (p Place, err error) {
	if err := namespace.CheckName(string(name.GetName())); err != nil {
		return p, err
	}
	p.Name = name
	if p.Dir, err = t.GetFolder(name.Dir); err != nil || p.Dir.Size == 0 {
		return p, err
	}
	key := tables.NameKey(name.Dir, name.Name)
	if t.table.newNames.lacks(key) {
		return p, nil
	}
	entry, err := txn.Fetch[wire.Entry](t.table.db, t.tx, key)
	if entry == nil || err != nil {
		return p, err
	}
	p.Cookie = entry.Cookie
	p.Child, err = t.Get(entry.Ino)
	return p, err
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
	entry := &wire.Entry{Ino: n.Ino, Type: n.Type(), Cookie: FirstCookie + p.Dir.Version}
	if p.Child != nil {
		entry.Cookie = p.Cookie
		Uncount(p.Dir, p.Child.IsDir())
	}
	key := tables.NameKey(p.Dir.Ino, p.Name.Name)
	t.table.newNames.add(key, t.table.numbers.NextIno()) // it does no harm if the attempt aborts
	t.table.db.PutLater(t.tx, key, entry)
	listed := &wire.Entry{Name: p.Name.Name, Ino: entry.Ino, Type: entry.Type, Cookie: entry.Cookie}
	t.table.db.PutLater(t.tx, tables.Listings.Key(p.Dir.Ino, entry.Cookie), listed)
	p.Dir.Size++
	if n.IsDir() {
		p.Dir.Nlink++
	}
	n.Parent = p.Dir.Ino
}

// Detach removes the name. It leaves the link count of the inode that it led to.
func (t *Tx) Detach(p Place) {
	t.touchEntries(p.Dir)
	t.table.db.Delete(t.tx, tables.NameKey(p.Dir.Ino, p.Name.Name))
	t.table.db.Delete(t.tx, tables.Listings.Key(p.Dir.Ino, p.Cookie))
	Uncount(p.Dir, p.Child.IsDir())
}

// Uncount takes one entry out of a folder's size and link count.
func Uncount(dir *wire.Inode, subfolder bool) {
	if dir.Size--; subfolder {
		dir.Nlink--
	}
}

func (t *Tx) touchEntries(dir *wire.Inode) {
	t.Touch(dir)
	dir.Mtime = dir.Ctime
}

// Unlink counts the loss of one of the inode's names.
func (t *Tx) Unlink(n *wire.Inode) {
	t.Touch(n)
	if !n.IsDir() && n.Nlink > 1 {
		n.Parent = 0 // which names are left is not known
	}
	if n.Nlink--; n.IsDir() || n.Nlink == 0 {
		n.Nlink = 0
		t.Orphan(n)
	}
}
