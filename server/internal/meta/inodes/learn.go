package inodes

import (
	"cmp"
	"context"
	"slices"

	"github.com/pfs/pfs/internal/wire/tables"
)

const (
	// A folder is read once it has had minNewNames, and one for each namesPerSearch that it holds.
	// Reading that many in a scan costs less than one search of the store.
	minNewNames    = 8
	namesPerSearch = 16
	// maxLearnedNames keeps one folder from filling the filter.
	maxLearnedNames = maxFilterNames / 16
)

// LearnNames reads the names of those folders from before the server's start in which many files
// are being made. Further creates there then need not search the store, which on a database takes
// a round trip. It takes the lock itself, and only one goroutine may call it.
func (t *Table) LearnNames(ctx context.Context) error {
	due := map[uint64]*olderFolder{}
	t.db.Locked(func() {
		for dir, folder := range t.newNames.older {
			if !folder.covered && folder.made >= folder.reconsiderAt {
				due[dir], folder.reconsiderAt = folder, 2*folder.made
			}
		}
	})
	for dir, folder := range due {
		if err := cmp.Or(ctx.Err(), t.learn(dir, folder)); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) learn(dir uint64, folder *olderFolder) error {
	n, err := t.Stored(dir)
	if n == nil || err != nil {
		return err
	}
	// From here on new names go into the filter, and the flush lets the scan see all earlier ones.
	var pays bool
	t.db.Locked(func() {
		pays = n.Size <= min(folder.made*namesPerSearch, maxLearnedNames)
		folder.tracked = pays
	})
	if !pays {
		return nil
	}
	if err := t.db.Flush(); err != nil {
		return err
	}
	var keys []string
	prefix := tables.Names.Key(dir)
	err = t.db.ScanRaw(prefix, tables.PrefixEnd(prefix), func(key string, _ []byte) bool {
		keys = append(keys, key)
		return len(keys) <= maxLearnedNames
	})
	if err != nil || len(keys) > maxLearnedNames {
		return err
	}
	for part := range slices.Chunk(keys, PageEntries) {
		t.db.Locked(func() {
			for _, key := range part {
				if t.newNames.older[dir] == folder {
					t.newNames.add(key, t.numbers.NextIno())
				}
			}
		})
	}
	// If the filter has dropped the folder meanwhile, it no longer looks at this.
	t.db.Locked(func() { folder.covered = true })
	return nil
}
