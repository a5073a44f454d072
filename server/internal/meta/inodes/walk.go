package inodes

import (
	"cmp"
	"context"
	"math"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// PageEntries bounds the entries that are read from a folder at once.
const PageEntries = 512

// A FolderQueue has the folders that a walk has yet to list. It takes each once, so a walk
// ends however folders are moved meanwhile. The zero value is empty.
type FolderQueue struct {
	seen map[uint64]struct{}
	left []uint64
}

// Add queues a folder, unless it has been queued before.
func (q *FolderQueue) Add(dir uint64) {
	if q.seen == nil {
		q.seen = map[uint64]struct{}{}
	}
	if _, seen := q.seen[dir]; !seen {
		q.seen[dir], q.left = struct{}{}, append(q.left, dir)
	}
}

// Retry queues a folder again.
func (q *FolderQueue) Retry(dir uint64) { q.left = append(q.left, dir) }

// Next returns 0 if no folder is left.
func (q *FolderQueue) Next() (dir uint64) {
	if last := len(q.left) - 1; last >= 0 {
		dir, q.left = q.left[last], q.left[:last]
	}
	return dir
}

// The methods below read the store, and must be called without the lock.

// List visits a folder's entries after a cookie, until visit returns false.
func (t *Table) List(dir, after uint64, visit func(*wire.Entry) bool) error {
	if wire.InSnapshot(dir) {
		return t.past.List(dir, after, visit)
	}
	from := tables.Listings.Key(dir, min(after, math.MaxInt64)+1)
	return txn.Scan(t.db, tables.Listings.Key(dir), from, func(_ string, entry *wire.Entry) bool { return visit(entry) })
}

// EachPage visits all entries that a folder has from the call until it returns, and maybe others.
func (t *Table) EachPage(ctx context.Context, dir uint64, visit func([]*wire.Entry) error) error {
	if err := t.db.Flush(); err != nil {
		return err
	}
	return t.EachStoredPage(ctx, dir, visit)
}

// EachStoredPage is EachPage for a caller that has awaited the folder's latest change.
func (t *Table) EachStoredPage(ctx context.Context, dir uint64, visit func([]*wire.Entry) error) error {
	for after := uint64(0); ctx.Err() == nil; {
		var page []*wire.Entry
		err := t.List(dir, after, func(entry *wire.Entry) bool {
			page, after = append(page, entry), max(after+1, entry.Cookie)
			return len(page) < PageEntries
		})
		if err == nil && len(page) > 0 {
			err = visit(page)
		}
		if err != nil || len(page) < PageEntries {
			return err
		}
	}
	return ctx.Err()
}

// Preload brings the inodes of entries into the cache, and their inline content if withData is set.
func (t *Table) Preload(entries []*wire.Entry, withData bool) error {
	var keys []string
	for _, entry := range entries {
		keys = t.appendKeys(keys, entry, withData)
	}
	return t.db.Load(keys...)
}

// CachedDataSize returns the size of a file's inline content, or 0 if that is not cached.
func (t *Table) CachedDataSize(ino uint64) int { return t.db.CachedSize(tables.Data.Key(ino)) }

// Stored reads an inode past the cache, which a walk would flush. It returns nil if there is none.
func (t *Table) Stored(ino uint64) (*wire.Inode, error) {
	if wire.InSnapshot(ino) {
		return t.heldAs(ino)
	}
	key, n := tables.Inodes.Key(ino), new(wire.Inode)
	value, err := t.db.Stored(key)
	if value == nil {
		return nil, err
	}
	return n, records.Decode(key, value, n)
}

// EachWithObjects visits the files that may have objects, as they are at one moment after the
// call. It reports whether it could read every inode.
func (t *Table) EachWithObjects(ctx context.Context, visit func(*wire.Inode) error) (all bool, failure error) {
	if err := t.db.Flush(); err != nil {
		return false, err
	}
	all = true
	err := t.db.ScanRaw(tables.Inodes.Key(), tables.PrefixEnd(tables.Inodes.Key()), func(key string, value []byte) bool {
		if n := new(wire.Inode); records.Decode(key, value, n) != nil || !Sound(key, n) {
			all = false
		} else if HasObjects(n) {
			failure = visit(n)
		}
		return failure == nil && ctx.Err() == nil
	})
	return all && err == nil, cmp.Or(err, failure, ctx.Err())
}
