package history

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A past is a catalog as package inodes sees it. It shows snapshots as clients see them.
type past struct {
	*Catalog
	searches txn.Local[search]
}

// A search is what the store has said of a saved name.
type search struct {
	key   string
	found *wire.Entry
}

// Read implements [inodes.Past].
func (p *past) Read(tx *txn.Tx, number uint64) (*wire.Inode, error) {
	s, ino, err := p.Resolve(number)
	if err != nil {
		return new(wire.Inode), err
	}
	if s == nil {
		return p.hiddenFolder(tx, ino)
	}
	n, _, err := p.within(tx, s.Id).Inode(ino)
	if err != nil {
		return n, err
	}
	shown := &wire.Inode{
		Ino: number, Version: n.Version, Mode: n.Mode, Uid: n.Uid, Gid: n.Gid, Nlink: n.Nlink, Size: n.Size, Rdev: n.Rdev, Target: n.Target,
		// Reads save no version, so only the snapshot's time bounds a later one.
		Atime: n.Atime, Mtime: n.Mtime, Ctime: n.Ctime, Btime: n.Btime, AtimeVersion: n.AtimeVersion,
		Layout: n.Layout, Groups: n.Groups, Parity: n.Parity, Inline: n.Inline, Ends: n.Ends, Used: n.Used, Written: n.Written,
		HasXattrs: n.HasXattrs, HasCapability: n.HasCapability, Flags: n.Flags,
	}
	if n.Atime > s.Time && n.Atime <= tx.Now.UnixNano() {
		shown.Atime = s.Time
	}
	if n.Parity != nil {
		shown.ObjectsOf, shown.Generation = n.ObjectIno(), n.Generation // its objects never change, and have no layers
	} else if n.IsRegular() && !n.Inline {
		shown.ObjectsOf, shown.Generation = n.ObjectIno(), wire.SnapshotGeneration(s.Id)
	}
	switch {
	case ino == s.Folder:
		shown.Parent = p.Hidden(ino)
	case ino != wire.RootIno && n.Parent != 0:
		shown.Parent = p.Number(tx, s.Id, n.Parent)
	}
	return shown, nil
}

// hiddenFolder takes its version from the folder that has it, which changes with each snapshot.
func (p *past) hiddenFolder(tx *txn.Tx, ino uint64) (*wire.Inode, error) {
	dir, _, err := p.within(tx, Now).Inode(ino)
	ids := p.idsOf(ino)
	changed := p.snapshots[last(ids)].Time
	return &wire.Inode{
		Ino: p.Hidden(ino), Version: dir.Version, Mode: syscall.S_IFDIR | 0o555, Uid: dir.Uid, Gid: dir.Gid, Parent: ino,
		Nlink: 2 + uint32(len(ids)), Size: int64(len(ids)), Atime: changed, Mtime: changed, Ctime: changed, Btime: dir.Btime,
	}, err
}

// Behind returns the live number of a file that is shown with a size that its lost writers may have
// passed, or 0. It must be settled first.
func (c *Catalog) Behind(tx *txn.Tx, number uint64) (uint64, error) {
	s, ino, err := c.Resolve(number)
	if s == nil || s.Id <= c.Restored() {
		return 0, err
	}
	if n, _, err := c.within(tx, s.Id).Inode(ino); err != nil || n.Writing != wire.Writing_WRITING_SHARED {
		return 0, err
	}
	return ino, nil
}

// Content implements [inodes.Past].
func (p *past) Content(tx *txn.Tx, table tables.Table, number uint64) ([]byte, error) {
	s, ino, err := p.Resolve(number)
	if s == nil {
		return nil, err
	}
	return p.within(tx, s.Id).Content(table, ino)
}

// Live implements [inodes.Past].
func (p *past) Live(number uint64) uint64 {
	_, ino, _ := p.Resolve(number)
	return ino
}

func (p *past) entryOf(tx *txn.Tx, s *records.Snapshot) *wire.Entry {
	return &wire.Entry{Name: s.Name, Ino: p.Number(tx, s.Id, s.Folder), Type: syscall.S_IFDIR, Cookie: wire.FirstCookie + s.FolderVersion}
}

// Find implements [inodes.Past].
func (p *past) Find(tx *txn.Tx, name *wire.Name) (*wire.Entry, error) {
	s, dir, err := p.Resolve(name.Dir)
	if err != nil {
		return nil, err
	}
	if s == nil {
		if s = p.Named(dir, name.Name); s == nil {
			return nil, nil
		}
		return p.entryOf(tx, s), nil
	}
	e, err := p.find(tx, s.Id, &wire.Name{Dir: dir, Name: name.Name})
	if e == nil || err != nil {
		return nil, err
	}
	return &wire.Entry{Ino: p.Number(tx, s.Id, e.Ino), Type: e.Type, Cookie: e.Cookie}, nil
}

func (p *past) find(tx *txn.Tx, snapshot uint64, name *wire.Name) (*wire.Entry, error) {
	live, err := txn.Fetch[wire.Entry](p.db, tx, tables.NameKey(name.Dir, name.Name))
	if err != nil || live != nil && live.Epoch < snapshot {
		return live, err
	}
	if _, unchanged, err := p.within(tx, snapshot).Inode(name.Dir); unchanged || err != nil {
		return nil, err
	}
	key, batch := NameKey(name.Dir, name.Name, snapshot), tx.Needs()
	done, _ := p.searches.Of(tx)
	if done.key == key {
		return done.found, nil
	}
	return nil, txn.Retry(func(context.Context) (err error) {
		// The old entry was saved no later than the live one was changed.
		if err = p.db.Await(batch); err == nil {
			done.key = key
			done.found, err = p.At(snapshot).savedName(name)
		}
		return err
	})
}

// List implements [inodes.Past].
func (p *past) List(number, cookie uint64, visit func(*wire.Entry) bool) error {
	for {
		page, err := p.page(number, cookie)
		for _, e := range page {
			if cookie = e.Cookie; !visit(e) {
				return nil
			}
		}
		if err != nil || len(page) < inodes.PageEntries {
			return err
		}
	}
}

func (p *past) page(number, cookie uint64) (page []*wire.Entry, _ error) {
	var s *records.Snapshot
	var dir *wire.Inode
	err := p.db.Run(context.Background(), func(tx *txn.Tx) (err error) {
		var ino uint64
		if s, ino, err = p.Resolve(number); s != nil {
			dir, _, err = p.within(tx, s.Id).Inode(ino)
			return err
		}
		page = nil
		for _, each := range p.Of(ino) {
			if e := p.entryOf(tx, each); e.Cookie > cookie {
				page = append(page, e)
			}
		}
		return err
	})
	if s == nil || err != nil {
		return page, err
	}
	stored, err := p.At(s.Id).Page(dir, cookie)
	if err != nil {
		return nil, err
	}
	err = p.db.Run(context.Background(), func(tx *txn.Tx) error {
		if p.Alive(s.Id) == nil {
			return wire.ErrSnapshotGone
		}
		for _, e := range stored {
			page = append(page, &wire.Entry{Name: e.Name, Ino: p.Number(tx, s.Id, e.Ino), Type: e.Type, Cookie: e.Cookie})
		}
		return nil
	})
	return page, err
}
