// Package treecopy copies a tree of a snapshot to an empty folder of the same cluster. It keeps
// owners, modes, times, extended attributes, ACLs, links of both kinds, special files and holes.
//
// The source can't change, and nobody else uses the target. So unlike pfs cp it goes by plain paths,
// writes files in place, and ends at the first failure.
package treecopy

import (
	"context"
	"io/fs"
	"path"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/client"
)

// workers is how many entries are made at once, so that they share their syncs.
const workers = 32

// An entry is one name to copy.
type entry struct {
	from, to string
	info     fs.FileInfo
}

func (e entry) stat() *syscall.Stat_t { return e.info.Sys().(*syscall.Stat_t) }

// A link is a further name of a file that has been copied.
type link struct{ first, name string }

type copier struct {
	*client.Client
	// firstNames has the copy of each inode with several names.
	firstNames map[uint64]string
	links      []link
	folders    []entry
}

// Copy gives the folder to the content and attributes of the folder from. It syncs each file's
// bytes, and leaves the last sync of names and attributes to the caller. The target must have
// no ACL, which its entries would inherit.
func Copy(ctx context.Context, cluster *client.Client, from, to string) error {
	info, err := cluster.Lstat(ctx, from)
	if err != nil {
		return err
	}
	c := &copier{Client: cluster, firstNames: map[uint64]string{}}
	group, walking := errgroup.WithContext(ctx)
	group.SetLimit(workers + 1)
	group.Go(func() error { return c.walk(walking, group, entry{from, to, info}) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := each(ctx, c.links, func(ctx context.Context, l link) error { return c.Link(ctx, l.first, l.name) }); err != nil {
		return err
	}
	// Folders come last, since a new entry would change their times and inherit their ACLs.
	return each(ctx, c.folders, c.keepAttributes)
}

// walk makes the folders below one that exists, and hands all else to the group.
func (c *copier) walk(ctx context.Context, group *errgroup.Group, folder entry) error {
	c.folders = append(c.folders, folder)
	listed, err := c.ReadDir(ctx, folder.from)
	if err != nil {
		return err
	}
	for _, name := range listed {
		e := entry{from: path.Join(folder.from, name.Name()), to: path.Join(folder.to, name.Name())}
		if e.info, err = name.Info(); err != nil {
			return err
		}
		if e.info.IsDir() {
			if err = c.Mkdir(ctx, e.to, 0o700); err == nil {
				err = c.walk(ctx, group, e)
			}
		} else if first, seen := c.firstNames[e.stat().Ino]; seen {
			c.links = append(c.links, link{first, e.to})
		} else {
			if e.stat().Nlink > 1 {
				c.firstNames[e.stat().Ino] = e.to
			}
			group.Go(func() error { return c.copyLeaf(ctx, e) })
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func each[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { return work(ctx, item) })
	}
	return group.Wait()
}
