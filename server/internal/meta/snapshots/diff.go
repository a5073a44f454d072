package snapshots

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// These are about the memory of a changed inode, and of an entry without its name.
const (
	inodeWeight = 48
	entryWeight = 160
)

// A comparison finds the paths that differ between two moments. The deadlists say which inodes have
// changed, so it lists only the folders on the way to those.
type comparison struct {
	Request
	ctx      context.Context
	from, to history.Moment
	// changed has the inodes that differ, and marked those and the folders above them.
	changed, marked map[uint64]bool
	// anywhere is set if the folders of a changed file are not known.
	anywhere bool
	// weight is about the memory that it takes.
	weight int64
}

func (r Request) diff(ctx context.Context, names *wire.SnapshotDiff) error {
	from, to := uint64(0), uint64(history.Now)
	find := func() error {
		older, newer := r.catalog().Named(r.Folder, names.From), r.catalog().Named(r.Folder, names.To)
		switch {
		case older == nil || from != 0 && older.Id != from:
			return noSuch(names.From)
		case len(names.To) == 0:
		case newer == nil || from != 0 && newer.Id != to:
			return noSuch(names.To)
		case newer.Id < older.Id:
			return wire.Errorf(syscall.EINVAL, "the snapshot %q is newer than %q: name the older one first", names.From, names.To)
		default:
			to = newer.Id
		}
		from = older.Id
		return nil
	}
	if err := r.look(ctx, find); err != nil {
		return err
	}
	c := &comparison{Request: r, ctx: ctx, from: r.catalog().At(from), to: r.catalog().At(to), changed: map[uint64]bool{}, marked: map[uint64]bool{}}
	err := c.findChanged(from, to)
	if err == nil {
		top := &wire.Entry{Ino: r.Folder, Type: syscall.S_IFDIR}
		err = c.compare(nil, top, top)
	}
	// What was read counts only if neither has been deleted meanwhile.
	return cmp.Or(r.look(ctx, find), err)
}

// findChanged goes by the deadlists of all snapshots from the older up to the newer, whatever their
// folders. The version that the older holds is on one of those, unless the newer holds it too.
func (c *comparison) findChanged(from, to uint64) error {
	if err := c.db().Flush(); err != nil {
		return err
	}
	listed := map[uint64]bool{}
	var refusal error
	// A version on the list of a deleted snapshot may be about to move to an older one, so this is one scan.
	err := c.db().ScanRaw(tables.Deadlists.Key(from), tables.Deadlists.Key(to), func(key string, _ []byte) bool {
		if ino := tables.Number(key, 1); !listed[ino] {
			listed[ino], refusal = true, cmp.Or(c.weigh(inodeWeight), c.ctx.Err())
		}
		return refusal == nil
	})
	for ino := range listed {
		if err = cmp.Or(err, refusal, c.ctx.Err()); err == nil {
			err = c.note(ino)
		}
	}
	return cmp.Or(err, refusal)
}

func (c *comparison) note(ino uint64) error {
	old, live, err := c.from.Inode(ino)
	if err != nil || live {
		return unlessStale(err)
	}
	n, _, err := c.to.Inode(ino)
	if err != nil || n.Nlink == 0 {
		return unlessStale(err)
	}
	// Leases and migrations change an inode too, but leave its times alone.
	if old.Ctime == n.Ctime && old.Mtime == n.Mtime && old.Size == n.Size && n.Writing == wire.Writing_WRITING_NONE {
		return nil
	}
	c.changed[ino] = true
	c.anywhere = c.anywhere || !n.IsDir() && (n.Nlink > 1 || n.Parent == 0)
	for !c.marked[n.Ino] && err == nil {
		if c.marked[n.Ino] = true; n.Ino != c.Folder && n.Parent != 0 {
			n, _, err = c.to.Inode(n.Parent)
		}
	}
	return unlessStale(err)
}

func unlessStale(err error) error {
	if errors.Is(err, syscall.ESTALE) {
		return nil
	}
	return err
}

func (c *comparison) report(kind wire.ChangeKind, at []byte, e *wire.Entry) error {
	return c.send(&wire.SnapshotChange{Kind: kind, Path: at, Type: e.Type})
}

// compare is for a path that leads to the same type at both moments. The inode may have been
// replaced, which is how editors save a file.
func (c *comparison) compare(at []byte, was, e *wire.Entry) error {
	replaced := was.Ino != e.Ino
	if replaced || c.changed[e.Ino] {
		if err := c.report(wire.ChangeKind_CHANGE_KIND_MODIFIED, at, e); err != nil {
			return err
		}
	}
	if e.Type != syscall.S_IFDIR || !replaced && !c.marked[e.Ino] && !c.anywhere {
		return nil
	}
	old, err := c.entries(c.from, at, was.Ino)
	defer c.release(old)
	if err != nil {
		return c.unlessClosed(err, at, e)
	}
	now, err := c.entries(c.to, at, e.Ino)
	defer c.release(now)
	if err != nil {
		return c.unlessClosed(err, at, e)
	}
	return c.compareEntries(at, old, now)
}

func (c *comparison) compareEntries(dir []byte, old, now []*wire.Entry) (err error) {
	for err == nil && len(old)+len(now) > 0 {
		order := cmp.Compare(len(now), len(old))
		if len(old) > 0 && len(now) > 0 {
			order = bytes.Compare(old[0].Name, now[0].Name)
		}
		switch {
		case order > 0:
			err, now = c.added(join(dir, now[0]), now[0]), now[1:]
		case order == 0 && old[0].Type == now[0].Type:
			err, old, now = c.compare(join(dir, now[0]), old[0], now[0]), old[1:], now[1:]
		default:
			err, old = c.report(wire.ChangeKind_CHANGE_KIND_REMOVED, join(dir, old[0]), old[0]), old[1:]
		}
	}
	return err
}

func join(dir []byte, e *wire.Entry) []byte { return []byte(path.Join(string(dir), string(e.Name))) }

// added reports a path with all below it.
func (c *comparison) added(at []byte, e *wire.Entry) error {
	if err := c.report(wire.ChangeKind_CHANGE_KIND_ADDED, at, e); err != nil || e.Type != syscall.S_IFDIR {
		return err
	}
	entries, err := c.entries(c.to, at, e.Ino)
	defer c.release(entries)
	if err != nil {
		return c.unlessClosed(err, at, e)
	}
	for _, child := range entries {
		if err := c.added(join(at, child), child); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) unlessClosed(err error, at []byte, e *wire.Entry) error {
	if errors.Is(err, syscall.EACCES) {
		return c.report(wire.ChangeKind_CHANGE_KIND_CLOSED, at, e)
	}
	return err
}

// entries returns those of a folder that the caller may list at that moment, by name. They must be released.
func (c *comparison) entries(m history.Moment, at []byte, ino uint64) (list []*wire.Entry, _ error) {
	if len(at) > inodes.MaxPath {
		return nil, wire.Errorf(syscall.ENAMETOOLONG, "a path has more than %d bytes", inodes.MaxPath)
	}
	dir, _, err := m.Inode(ino)
	if errors.Is(err, syscall.ESTALE) && m.IsNow() {
		return nil, nil // it has just been removed
	}
	xattrs := new(wire.Xattrs)
	if err == nil && dir.HasXattrs {
		var value []byte
		if value, err = m.Content(tables.Xattrs, ino); err == nil {
			err = records.Decode(tables.Xattrs.Key(ino), value, xattrs)
		}
	}
	if err != nil {
		return nil, err
	}
	if !c.Rights.MayList(dir, xattrs) {
		return nil, syscall.EACCES
	}
	err = m.Each(dir, func(e *wire.Entry) error {
		err := cmp.Or(c.ctx.Err(), c.weigh(entryWeight+len(e.Name)))
		if err == nil {
			list = append(list, e)
		}
		return err
	})
	slices.SortFunc(list, func(a, b *wire.Entry) int { return bytes.Compare(a.Name, b.Name) })
	return list, err
}

func (c *comparison) weigh(more int) error {
	c.weight += int64(more)
	return c.Share.Hold(c.weight)
}

func (c *comparison) release(entries []*wire.Entry) {
	for _, e := range entries {
		c.weight -= int64(entryWeight + len(e.Name))
	}
}
