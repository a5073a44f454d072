package history

import (
	"cmp"
	"math"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Now stands for a snapshot that is newer than any change.
const Now = math.MaxUint64

// A Moment shows the inodes that a snapshot holds, under their live numbers. What it shows counts
// only if the snapshot is still alive afterwards.
//
// It reads a live record before the saved ones. A record is saved in the batch that changes
// it, so nothing can fall between the two.
type Moment struct {
	db       txn.Keyspace
	snapshot uint64
	get      func(key string) ([]byte, error)
}

// At returns a moment that reads the store, and must be used without the lock.
func (c *Catalog) At(snapshot uint64) Moment { return Moment{c.db, snapshot, c.db.Stored} }

// IsNow reports whether the moment shows the live inodes.
func (m Moment) IsNow() bool { return m.snapshot == Now }

// within returns a moment for an attempt, which can't list.
func (c *Catalog) within(tx *txn.Tx, snapshot uint64) Moment {
	return Moment{c.db, snapshot, func(key string) ([]byte, error) { return c.db.GetRaw(tx, key) }}
}

// versions returns the saved versions of an inode, from the one that the snapshot would see on.
func (m Moment) versions(ino uint64) ([]*records.Version, error) {
	key, history := tables.Histories.Key(ino), new(records.History)
	value, err := m.get(key)
	if err == nil {
		err = records.Decode(key, value, history)
	}
	return slices.DeleteFunc(history.Versions, func(v *records.Version) bool { return v.Until < m.snapshot }), err
}

// Inode fails with ESTALE for one that is known not to be in the snapshot. live says that it has not changed since.
func (m Moment) Inode(ino uint64) (_ *wire.Inode, live bool, _ error) {
	key, n := tables.Inodes.Key(ino), new(wire.Inode)
	value, err := m.get(key)
	if err == nil {
		err = records.Decode(key, value, n)
	}
	if err != nil || value != nil && n.Epoch < m.snapshot {
		return n, true, err
	}
	versions, err := m.versions(ino)
	if err != nil || len(versions) == 0 || !Holds(m.snapshot, versions[0]) {
		return new(wire.Inode), false, cmp.Or[error](err, syscall.ESTALE)
	}
	return versions[0].Inode, false, nil
}

// Content returns an inode's record in the table of inline data or of xattrs.
func (m Moment) Content(table tables.Table, ino uint64) ([]byte, error) {
	live, err := m.get(table.Key(ino))
	if err != nil {
		return nil, err
	}
	versions, err := m.versions(ino)
	for _, v := range versions {
		if until := *ContentOf(v, table); until != 0 {
			return m.get(ContentKey(table, ino, until))
		}
	}
	return live, err
}

// shows reports whether the snapshot sees an entry that was saved under that key.
func (m Moment) shows(key string, e *wire.Entry) bool {
	return e.Epoch < m.snapshot && m.snapshot <= UntilOf(key)
}

// UntilOf returns the last number in the key of a saved entry.
func UntilOf(key string) uint64 { return tables.Number(key[len(key)-9:], 0) }

// savedName returns nil if the snapshot sees no saved entry of that name.
func (m Moment) savedName(name *wire.Name) (found *wire.Entry, _ error) {
	err := txn.Scan(m.db, namePrefix(name.Dir, name.Name), NameKey(name.Dir, name.Name, m.snapshot), func(key string, e *wire.Entry) bool {
		if m.shows(key, e) {
			found = e
		}
		return false
	})
	return found, err
}

// Page returns the next entries of a folder after a cookie. Fewer than [inodes.PageEntries] end the listing.
func (m Moment) Page(dir *wire.Inode, cookie uint64) (page []*wire.Entry, _ error) {
	first, newest := min(cookie, math.MaxInt64)+1, wire.FirstCookie+dir.Version
	if m.snapshot == Now {
		newest = math.MaxUint64
	}
	collect := func(table tables.Table, shown func(key string, e *wire.Entry) bool) error {
		room := inodes.PageEntries
		return txn.Scan(m.db, table.Key(dir.Ino), table.Key(dir.Ino, first), func(key string, e *wire.Entry) bool {
			if e.Cookie <= newest && shown(key, e) {
				page, room = append(page, e), room-1
			}
			if room == 0 {
				newest = e.Cookie
			}
			return e.Cookie <= newest && room > 0
		})
	}
	err := collect(tables.Listings, func(_ string, e *wire.Entry) bool { return e.Epoch < m.snapshot })
	if err == nil && m.snapshot != Now {
		err = collect(tables.SavedListings, m.shows)
	}
	slices.SortFunc(page, func(a, b *wire.Entry) int { return cmp.Compare(a.Cookie, b.Cookie) })
	page = slices.CompactFunc(page, func(a, b *wire.Entry) bool { return a.Cookie == b.Cookie })
	return page[:min(len(page), inodes.PageEntries)], err
}

// Each visits all entries of a folder, until visit fails.
func (m Moment) Each(dir *wire.Inode, visit func(*wire.Entry) error) error {
	for cookie := uint64(0); ; {
		page, err := m.Page(dir, cookie)
		for _, e := range page {
			if cookie = e.Cookie; err == nil {
				err = visit(e)
			}
		}
		if err != nil || len(page) < inodes.PageEntries {
			return err
		}
	}
}
