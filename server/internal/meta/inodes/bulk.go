package inodes

import (
	"cmp"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// scanSpread is how many times as many inodes as are wanted a scan may have to pass, and still be
// faster than asking for each.
const scanSpread = 4

// EachStored is [Table.Stored] for the inodes of entries, which it visits in order. It leaves out
// those that are gone. damage is set for one that can't be decoded.
func (t *Table) EachStored(entries []*wire.Entry, visit func(e *wire.Entry, n *wire.Inode, damage error)) error {
	if len(entries) > 0 && wire.InSnapshot(entries[0].Ino) {
		return t.eachHeld(entries, visit)
	}
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = tables.Inodes.Key(e.Ino)
	}
	read := t.db.StoredAll
	if closeTogether(entries) {
		read = t.scanFor
	}
	values, err := read(keys)
	for i, value := range values {
		if n := new(wire.Inode); value != nil && err == nil {
			visit(entries[i], n, records.Decode(keys[i], value, n))
		}
	}
	return err
}

// closeTogether holds for the files of a folder that one program has filled.
func closeTogether(entries []*wire.Entry) bool {
	byIno := func(a, b *wire.Entry) int { return cmp.Compare(a.Ino, b.Ino) }
	return len(entries) > 1 && slices.MaxFunc(entries, byIno).Ino-slices.MinFunc(entries, byIno).Ino < scanSpread*uint64(len(entries))
}

func (t *Table) scanFor(keys []string) ([][]byte, error) {
	found := make(map[string][]byte, len(keys))
	for _, key := range keys {
		found[key] = nil
	}
	err := t.db.ScanRaw(slices.Min(keys), slices.Max(keys)+"\x00", func(key string, value []byte) bool {
		if _, wanted := found[key]; wanted {
			found[key] = append([]byte{}, value...)
		}
		return true
	})
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = found[key]
	}
	return values, err
}

// PreloadPlaces brings into the cache all that [Tx.Find] reads for those entries of a folder.
func (t *Table) PreloadPlaces(dir uint64, entries []*wire.Entry) error {
	keys := make([]string, 0, 2*len(entries))
	for _, e := range entries {
		keys = append(keys, tables.NameKey(dir, e.Name), tables.Inodes.Key(e.Ino))
	}
	return t.db.Load(keys...)
}

// PreloadXattrs brings the xattrs of entries into the cache.
func (t *Table) PreloadXattrs(entries []*wire.Entry) error {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = tables.Xattrs.Key(e.Ino)
	}
	return t.db.Load(keys...)
}

func (t *Table) eachHeld(entries []*wire.Entry, visit func(e *wire.Entry, n *wire.Inode, damage error)) error {
	if err := t.Preload(entries, false); err != nil {
		return err
	}
	for _, e := range entries {
		n, err := t.heldAs(e.Ino)
		if err != nil && !records.IsDamaged(err) {
			return err
		}
		if n != nil {
			visit(e, n, err)
		}
	}
	return nil
}
