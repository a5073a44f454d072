package undelete

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

// A visitor is given some entries of a folder that the caller may list. It returns those that the walk
// should go on into, if they are folders.
type visitor func(f *folder, entries []entry) (enter []entry, _ error)

// reading lets read use the store, and the function that read is given wait for anything else.
func (c *command) reading(ctx context.Context, read func(meanwhile func(func() error) error) error) error {
	defer c.Share.Pause()
	if err := c.Share.Read(ctx); err != nil {
		return err
	}
	return read(func(work func() error) error {
		c.Share.Pause()
		if err := cmp.Or(work(), ctx.Err()); err != nil {
			return err
		}
		return c.Share.Read(ctx)
	})
}

// eachRemoved visits what was removed from a folder, the newest first. With a name it leaves out all others.
func (c *command) eachRemoved(ctx context.Context, f *folder, name []byte, visit func([]entry) error) error {
	if f.TrashUntil == 0 {
		return nil
	}
	return c.reading(ctx, func(meanwhile func(func() error) error) error {
		return c.Trash.EachPage(f.TrashIno(), func(items []trash.Item) error {
			items = slices.DeleteFunc(items, func(it trash.Item) bool { return name != nil && !bytes.Equal(it.Name, name) })
			stored, err := c.Trash.Inodes(items)
			if err != nil {
				return err
			}
			var entries []entry
			for i, n := range stored {
				if n.TrashLinks > 0 {
					entries = append(entries, entry{items[i], n})
				}
			}
			return meanwhile(func() error { return visit(entries) })
		})
	})
}

// eachSubfolder visits the folders that are in a folder now.
func (c *command) eachSubfolder(ctx context.Context, f *folder, visit func(*folder) error) error {
	if f.Nlink <= 2 {
		return nil
	}
	return c.reading(ctx, func(meanwhile func(func() error) error) error {
		return c.Files.Inodes.EachStoredPage(ctx, f.Ino, func(entries []*wire.Entry) error {
			entries = slices.DeleteFunc(entries, func(e *wire.Entry) bool { return e.Type != syscall.S_IFDIR || slices.Contains(c.Covered, e.Ino) })
			return meanwhile(func() error {
				for _, e := range entries {
					child, err := c.open(ctx, &folder{parent: f, name: e.Name}, e.Ino)
					if child != nil && err == nil {
						err = visit(child)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		})
	})
}

var errTooDeep = wire.Errorf(syscall.ELOOP, "it is over %d folders deep: name a folder further down", wire.MaxWalkDepth)

// walk visits what was removed below a folder, which is that many levels below the command's path.
func (c *command) walk(ctx context.Context, f *folder, depth int, visit visitor) error {
	switch {
	case !f.mayList:
		return nil
	case depth > wire.MaxWalkDepth:
		c.fail(f.path(), errTooDeep)
		return nil
	}
	if err := c.walkRemoved(ctx, f, nil, depth, visit); err != nil {
		return err
	}
	return c.eachSubfolder(ctx, f, func(child *folder) error { return c.walk(ctx, child, depth+1, visit) })
}

func (c *command) walkRemoved(ctx context.Context, f *folder, name []byte, depth int, visit visitor) error {
	return c.eachRemoved(ctx, f, name, func(entries []entry) error {
		enter, err := visit(f, entries)
		for i := 0; i < len(enter) && err == nil; i++ {
			err = c.walkInto(ctx, f, enter[i], depth+1, visit)
		}
		return cmp.Or(err, c.report())
	})
}

// walkInto walks below an entry of a folder.
func (c *command) walkInto(ctx context.Context, f *folder, e entry, depth int, visit visitor) error {
	if !e.inode.IsDir() || e.inode.TrashUntil == 0 {
		return nil
	}
	child, err := c.openRemoved(ctx, f, e.Item)
	if child == nil || err != nil {
		return err
	}
	return c.walk(ctx, child, depth, visit)
}

// eachAt visits the folders that have had a path below f: the one that has it now, and those that were removed.
func (c *command) eachAt(ctx context.Context, f *folder, names [][]byte, visit func(*folder) error) error {
	if len(names) == 0 {
		return visit(f)
	}
	if !f.mayEnter {
		c.denied = c.denied || f.item == nil
		return nil
	}
	goOn := func(child *folder, err error) error {
		if child == nil || err != nil {
			return err
		}
		return c.eachAt(ctx, child, names[1:], visit)
	}
	if err := goOn(c.openChild(ctx, f, names[0])); err != nil {
		return err
	}
	return c.eachRemoved(ctx, f, names[0], func(entries []entry) (err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			if entries[i].inode.IsDir() {
				err = goOn(c.openRemoved(ctx, f, entries[i].Item))
			}
		}
		return err
	})
}

// walkAt visits what was removed at a path, and below it. It fails with EACCES if the caller is kept from
// the folder that has the path now, or that would have it.
func (c *command) walkAt(ctx context.Context, names [][]byte, visit visitor) error {
	below := func(f *folder) error {
		c.denied = c.denied || !f.mayList
		return c.walk(ctx, f, 0, visit)
	}
	var err error
	if last := len(names) - 1; last < 0 {
		err = below(c.top)
	} else {
		err = c.eachAt(ctx, c.top, names[:last], func(f *folder) error { return c.walkName(ctx, f, names[last], visit, below) })
	}
	if err == nil && c.denied {
		return syscall.EACCES
	}
	return err
}

// walkName visits the removed entries that had a name in f, and gives the folder that has it now to below.
func (c *command) walkName(ctx context.Context, f *folder, name []byte, visit visitor, below func(*folder) error) (err error) {
	var child *folder
	if f.mayEnter {
		if child, err = c.openChild(ctx, f, name); err != nil {
			return err
		}
	}
	if f.mayList {
		err = c.walkRemoved(ctx, f, name, 0, visit)
	} else if child == nil && f.item == nil {
		c.denied = true
	}
	if child == nil || err != nil {
		return err
	}
	return below(child)
}
