package undelete

import (
	"bytes"
	"context"
	"math"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/find"
)

// list reports the caller's entries at a path and below it. Unless all is set, a removed folder below the
// path stands for what is in it.
func (c *command) list(ctx context.Context, names [][]byte, all bool) error {
	nearest, _, err := c.descend(ctx, names)
	if err != nil {
		return err
	}
	err = c.Files.Run(ctx, 0, func(tx *files.Tx) error {
		dir, err := tx.Inodes.GetFolder(nearest.Ino)
		if err != nil {
			return err
		}
		keep, err := c.Trash.KeepOf(tx, dir)
		c.next.Keep = new(uint32(keep))
		return err
	})
	if err != nil {
		return err
	}
	subject := bytes.Join(names, []byte("/"))
	return c.walkAt(ctx, names, func(f *folder, entries []entry) (enter []entry, err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			e := entries[i]
			if !c.owns(f, e) {
				enter = append(enter, e)
				continue
			}
			listed := c.describe(f.pathOf(e.Name), e)
			if all || bytes.Equal(listed.Path, subject) {
				enter = append(enter, e)
			} else if err := c.walkInto(ctx, f, e, 0, countIn(listed)); err != nil {
				return nil, err
			}
			c.next.Entries = append(c.next.Entries, listed)
			err = c.report()
		}
		return enter, err
	})
}

func countIn(listed *wire.TrashEntry) visitor {
	return func(_ *folder, entries []entry) ([]entry, error) {
		for _, e := range entries {
			if listed.Inside++; e.inode.IsRegular() {
				listed.InsideSize += min(e.inode.Size, math.MaxInt64-listed.InsideSize)
			}
		}
		return entries, nil
	}
}

func (c *command) describe(path string, e entry) *wire.TrashEntry {
	return &wire.TrashEntry{Path: []byte(path), Removed: e.Removed, Expires: e.Expiry(c.restoredAt), Details: find.DetailsOf(e.inode)}
}
