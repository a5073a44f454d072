package history

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A watch saves what snapshots hold of one inode, as one attempt changes that.
type watch struct {
	catalog *Catalog
	tx      *txn.Tx
	ino     uint64
	// holders is empty unless the inode is a folder.
	holders []uint64
	// unsaved is the inode's stored version, if a snapshot holds that. stored is its record, which
	// is decoded only once the inode changes.
	unsaved *records.Version
	stored  []byte
	// history is nil until it is needed.
	history *records.History
	saved   bool
}

// Watch implements [inodes.Past].
func (c *Catalog) Watch(tx *txn.Tx, n *wire.Inode) (inodes.Watch, error) {
	if len(c.alive) == 0 && !n.HasHistory {
		return nil, nil
	}
	var holders []uint64
	current, err := c.current(tx, n)
	if err == nil && n.IsDir() {
		holders, err = c.holdersOf(tx, n, 0)
	}
	if err != nil || current == nil && len(holders) == 0 && !n.HasHistory {
		return nil, err
	}
	w := &watch{catalog: c, tx: tx, ino: n.Ino, holders: holders}
	if !n.HasHistory {
		w.history = new(records.History)
	}
	// Nothing can fail once the inode has changed, so what may be saved or corrected is loaded now.
	if current == nil {
		if n.Writing == wire.Writing_WRITING_SHARED {
			err = w.load()
		}
		return w, err
	}
	if w.stored, err = c.db.GetRaw(tx, tables.Inodes.Key(n.Ino)); err == nil {
		w.unsaved, err = current, w.load()
	}
	return w, err
}

func (w *watch) load() (err error) {
	if w.history == nil {
		w.history, err = w.catalog.History(w.tx, w.ino)
	}
	return err
}

// History returns the attempt's own copy of an inode's saved versions.
func (c *Catalog) History(tx *txn.Tx, ino uint64) (*records.History, error) {
	history := new(records.History)
	_, err := c.db.Get(tx, tables.Histories.Key(ino), history)
	return history, err
}

func (w *watch) decodeStored() *wire.Inode {
	n := new(wire.Inode)
	if err := records.Decode(tables.Inodes.Key(w.ino), w.stored, n); err != nil {
		panic(err) // the attempt has decoded the same bytes
	}
	return n
}

func (w *watch) save() {
	v := w.unsaved
	if v == nil {
		return
	}
	v.Inode = w.decodeStored()
	v.Inode.Layers, v.Inode.FormerSnapshots, v.Inode.Cuts = nil, nil, nil
	w.catalog.Enlist(w.tx, w.ino, v, v.Until)
	w.history.Versions, w.unsaved, w.saved = append(w.history.Versions, v), nil, true
	w.catalog.db.Put(w.tx, tables.Histories.Key(w.ino), w.history)
}

func (w *watch) Changing(n *wire.Inode) {
	w.save()
	n.HasHistory = n.HasHistory || w.saved
}

// ContentKey returns the key of saved inline data or xattrs.
func ContentKey(table tables.Table, ino, until uint64) string {
	return tables.SavedContent.Key(uint64(table), ino, until)
}

// ContentOf returns the field of a version that says where its content of that table is.
func ContentOf(v *records.Version, table tables.Table) *uint64 {
	if table == tables.Data {
		return &v.Data
	}
	return &v.Xattrs
}

// Replacing gives the content to the newest version. All older ones that have none of their own had the same.
func (w *watch) Replacing(table tables.Table) error {
	if err := w.load(); err != nil {
		return err
	}
	w.save()
	if len(w.history.Versions) == 0 {
		return nil
	}
	db, newest := w.catalog.db, w.history.Versions[len(w.history.Versions)-1]
	if *ContentOf(newest, table) != 0 {
		return nil
	}
	content, err := db.GetRaw(w.tx, table.Key(w.ino))
	if err != nil {
		return err
	}
	if *ContentOf(newest, table) = newest.Until; content != nil {
		db.PutRaw(w.tx, ContentKey(table, w.ino, newest.Until), content)
	}
	db.Put(w.tx, tables.Histories.Key(w.ino), w.history)
	return nil
}

// NameKey returns the key of a saved name.
func NameKey(dir uint64, name []byte, until uint64) string {
	return namePrefix(dir, name) + tables.SavedNames.Key(until)[1:]
}

func namePrefix(dir uint64, name []byte) string {
	return tables.SavedNames.Key(dir) + string(name) + "\x00"
}

func (w *watch) Unlisting(e *wire.Entry) {
	if until := last(w.holders); until > e.Epoch {
		w.catalog.db.Put(w.tx, NameKey(w.ino, e.Name, until), &wire.Entry{Ino: e.Ino, Type: e.Type, Cookie: e.Cookie, Epoch: e.Epoch})
		w.catalog.db.Put(w.tx, tables.SavedListings.Key(w.ino, e.Cookie, until), e)
	}
}

// Correct covers the versions that were saved earlier too, since a file can be renamed or removed
// without being settled. Its objects can't change until it is, so they are still those of each version.
func (w *watch) Correct(update func(*wire.Inode)) bool {
	c := w.catalog
	if w.save(); !slices.ContainsFunc(w.history.GetVersions(), c.behind) {
		return false
	}
	var versions []*records.Version
	for _, v := range w.history.Versions {
		if c.behind(v) {
			if older := c.splitAtRestore(v); older.Until != 0 {
				c.Enlist(w.tx, w.ino, older, older.Until)
				versions = append(versions, older)
			}
			update(v.Inode)
			v.Inode.Version++ // a client may have seen it as it was
		}
		versions = append(versions, v)
	}
	w.history.Versions = versions
	c.db.Put(w.tx, tables.Histories.Key(w.ino), w.history)
	return true
}

// behind reports whether a snapshot holds a version whose lost sharing writers may have passed its size.
func (c *Catalog) behind(v *records.Version) bool {
	return v.Inode.Writing == wire.Writing_WRITING_SHARED && c.NewestHolder(v, Now) > c.Restored()
}

// splitAtRestore takes the snapshots from before a restore out of a version, and returns a copy for
// them. It was right for those, and has been overtaken by the history that was lost.
func (c *Catalog) splitAtRestore(v *records.Version) (older *records.Version) {
	restored := c.Restored()
	older = &records.Version{Inode: proto.CloneOf(v.Inode), Snapshots: upTo(v.Snapshots, restored), UnsureUntil: min(v.UnsureUntil, restored)}
	older.Until = c.NewestHolder(older, v.Until)
	v.Snapshots, v.Inode.Epoch = after(v.Snapshots, restored), max(v.Inode.Epoch, restored)
	return older
}

func (w *watch) Holders() []uint64 { return w.holders }

func (w *watch) Saves() bool { return w.unsaved != nil || w.saved || len(w.holders) > 0 }
