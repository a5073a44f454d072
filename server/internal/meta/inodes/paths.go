package inodes

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// MaxPath bounds a path in a reply, and so ends a walk around a cycle.
const MaxPath = 64 << 10

// Paths has the paths of many inodes.
type Paths struct {
	table *Table
	// links has an entry for each inode that was looked for. That of one without a name is zero.
	links map[uint64]link
}

type link struct {
	dir  uint64
	name string
}

// FindPaths looks for the inodes, and then for their folders, up to the root. It lists each
// folder on the way about once, and all folders only for an inode that is not in the one that
// it names as its parent. It must be called without the lock.
func (t *Table) FindPaths(ctx context.Context, inos []uint64) (*Paths, error) {
	p := &Paths{table: t, links: map[uint64]link{}}
	for len(inos) > 0 {
		byFolder, err := p.byFolder(inos)
		if err != nil {
			return nil, err
		}
		inos = nil
		anywhere := map[uint64]bool{}
		for dir, wanted := range byFolder {
			if err := p.search(ctx, tables.Listings.Key(dir), wanted, &inos); err != nil {
				return nil, err
			}
			maps.Copy(anywhere, wanted)
		}
		if err := p.search(ctx, tables.Listings.Key(), anywhere, &inos); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// byFolder sorts the inodes that have not been looked for yet by their parents.
func (p *Paths) byFolder(inos []uint64) (map[uint64]map[uint64]bool, error) {
	byFolder := map[uint64]map[uint64]bool{}
	for _, ino := range inos {
		if _, known := p.links[ino]; known || ino == wire.RootIno || ino == 0 {
			continue
		}
		n, err := p.table.Stored(ino)
		if err != nil && !records.IsDamaged(err) {
			return nil, err
		}
		if p.links[ino] = (link{}); n.GetNlink() > 0 {
			if byFolder[n.Parent] == nil {
				byFolder[n.Parent] = map[uint64]bool{}
			}
			byFolder[n.Parent][ino] = true
		}
	}
	return byFolder, nil
}

// search takes out of wanted the inodes that entries with that prefix lead to, and adds their folders to dirs.
func (p *Paths) search(ctx context.Context, prefix string, wanted map[uint64]bool, dirs *[]uint64) error {
	if len(wanted) == 0 {
		return nil
	}
	err := p.table.db.ScanRaw(prefix, tables.PrefixEnd(prefix), func(key string, value []byte) bool {
		if entry := new(wire.Entry); len(key) == len(tables.Listings.Key(0, 0)) && records.Decode(key, value, entry) == nil && wanted[entry.Ino] {
			dir := tables.Number(key, 0)
			delete(wanted, entry.Ino)
			p.links[entry.Ino], *dirs = link{dir, string(entry.Name)}, append(*dirs, dir)
		}
		return len(wanted) > 0 && ctx.Err() == nil
	})
	return cmp.Or(err, ctx.Err())
}

// Of returns nil if no path to the inode was found.
func (p *Paths) Of(ino uint64) (path []byte) {
	for ; ino != wire.RootIno; ino = p.links[ino].dir {
		if p.links[ino].dir == 0 || len(path) > MaxPath {
			return nil
		}
		path = slices.Concat([]byte("/"+p.links[ino].name), path)
	}
	return path
}

// FolderPath lists only the folders above one folder. It returns nil if that is removed or
// moved meanwhile. It must be called without the lock.
func (t *Table) FolderPath(ino uint64) ([]byte, error) {
	if ino == wire.RootIno {
		return []byte("/"), nil
	}
	var path []byte
	for ino != wire.RootIno {
		n, err := t.Stored(ino)
		if n == nil || err != nil {
			return nil, err
		}
		var name []byte
		err = t.List(n.Parent, 0, func(entry *wire.Entry) bool {
			if entry.Ino == ino {
				name = entry.Name
			}
			return name == nil
		})
		if name == nil || len(path) > MaxPath {
			return nil, err
		}
		path, ino = slices.Concat([]byte("/"), name, path), n.Parent
	}
	return path, nil
}
