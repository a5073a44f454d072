package snapshots

import (
	"context"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A tidying drops the versions of one inode that no snapshot holds, with all that was saved for them.
//
// It knows that no snapshot holds a version from the catalog, under the lock. That can't become
// untrue, since a new snapshot holds only live records.
type tidying struct {
	Namespace
	ino uint64
	// listed is the snapshot from whose deadlist the inode is to go.
	listed uint64
	// cleared has the dead versions whose saved entries are gone, by the snapshot until which they were held.
	cleared map[uint64]bool
	// stuck has the layers that can't be merged because they are damaged. They go when the older ones do.
	stuck map[layerID]bool
}

type layerID struct {
	objects uint64
	number  uint32
}

// tidy may return before its last change is durable.
func (ns Namespace) tidy(ctx context.Context, ino, listed uint64) error {
	t := &tidying{Namespace: ns, ino: ino, listed: listed, cleared: map[uint64]bool{}, stuck: map[layerID]bool{}}
	_, err := ns.db().Start(ctx, t.attempt)
	return err
}

// attempt returns a retry for each thing that has to go before the versions.
func (t *tidying) attempt(tx *txn.Tx) error {
	c := t.catalog()
	if !t.Cluster.Current() {
		return wire.Failf(wire.CodeUnavailable, "the metadata may have gone back in time")
	}
	saved, err := c.History(tx, t.ino)
	if err != nil {
		return err
	}
	var names []uint64
	for _, v := range saved.Versions {
		switch dead := c.NewestHolder(v, history.Now) == 0; {
		case dead && v.Inode.IsDir() && !t.cleared[v.Until]:
			return txn.Retry(func(ctx context.Context) error { return t.clearEntries(ctx, v) })
		case dead && v.Inode.IsRegular() && !v.Inode.Inline && !slices.Contains(names, v.Inode.ObjectIno()):
			names = append(names, v.Inode.ObjectIno())
		}
	}
	for _, name := range names {
		if err := t.freeObjects(tx, name); err != nil {
			return err
		}
	}
	return t.dropVersions(tx, saved)
}

// clearEntries deletes a folder's saved entries that no snapshot sees.
func (t *tidying) clearEntries(ctx context.Context, dead *records.Version) error {
	if err := t.db().Flush(); err != nil {
		return err
	}
	prefix := tables.SavedListings.Key(t.ino)
	for from, more := prefix, true; more; {
		page := map[string]*wire.Entry{}
		err := txn.Scan(t.db(), prefix, from, func(key string, e *wire.Entry) bool {
			page[key], from = e, key+"\x00"
			return len(page) < deadlistPage
		})
		if more = len(page) == deadlistPage; err == nil && len(page) > 0 {
			err = t.db().Run(ctx, func(tx *txn.Tx) error { return t.deleteUnseen(tx, page) })
		}
		if err != nil {
			return err
		}
	}
	t.cleared[dead.Until] = true
	return nil
}

func (t *tidying) deleteUnseen(tx *txn.Tx, entries map[string]*wire.Entry) error {
	// An entry is saved together with the version of its folder, so the history has all who see it.
	saved, err := t.catalog().History(tx, t.ino)
	if err != nil {
		return err
	}
	newestUpTo := map[uint64]uint64{}
	for key, e := range entries {
		until := history.UntilOf(key)
		if _, known := newestUpTo[until]; !known {
			for _, v := range saved.Versions {
				newestUpTo[until] = max(newestUpTo[until], t.catalog().NewestHolder(v, until))
			}
		}
		if newestUpTo[until] <= e.Epoch {
			t.db().Delete(tx, key)
			t.db().Delete(tx, history.NameKey(t.ino, e.Name, until))
		}
	}
	return nil
}

// dropVersions passes the content of a dead version to the one before, which may have been reading it.
func (t *tidying) dropVersions(tx *txn.Tx, saved *records.History) error {
	db := t.db()
	db.Delete(tx, tables.Deadlists.Key(t.listed, t.ino))
	var kept []*records.Version
	for _, v := range saved.Versions {
		if newest := t.catalog().NewestHolder(v, history.Now); newest != 0 {
			t.catalog().Enlist(tx, t.ino, v, newest)
			kept = append(kept, v)
			continue
		}
		for _, table := range []tables.Table{tables.Data, tables.Xattrs} {
			switch at := *history.ContentOf(v, table); {
			case at == 0:
			case len(kept) > 0 && *history.ContentOf(kept[len(kept)-1], table) == 0:
				*history.ContentOf(kept[len(kept)-1], table) = at
			default:
				db.Delete(tx, history.ContentKey(table, t.ino, at))
			}
		}
	}
	if len(kept) > 0 {
		db.Put(tx, tables.Histories.Key(t.ino), &records.History{Versions: kept})
		return nil
	}
	db.Delete(tx, tables.Histories.Key(t.ino))
	return clearFlag(t.Files.Begin(tx, 0), t.ino)
}

func clearFlag(tx *files.Tx, ino uint64) error {
	n, err := tx.Inodes.GetOrNil(ino)
	if n != nil && err == nil {
		n.HasHistory = false
		tx.Inodes.Amend(n)
	}
	return err
}
