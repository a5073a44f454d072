package client

import (
	"context"
	"errors"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/engine"
)

// removals is how many names RemoveAll removes at once, so that they share the
// metadata server's syncs.
const removals = 16

var errRemoveSelf = invalid(`the root, "." and ".." can't be removed`)

// Remove removes a name: that of a file, or of an empty folder.
func (c *Client) Remove(ctx context.Context, name string) error {
	return pathError("remove", name, c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		if p.Name == "" {
			return errRemoveSelf
		}
		attr, _ := c.engine.Peek(p.Entry())
		folder := p.Slash || attr.Type() == syscall.S_IFDIR
		err := c.engine.Remove(ctx, p.Entry(), folder)
		if !p.Slash && (errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR)) {
			err = c.engine.Remove(ctx, p.Entry(), !folder)
		}
		return err
	}))
}

// RemoveAll removes a name and all that is below it, without following symbolic
// links. A name that is missing is no error. It stops at the first failure.
func (c *Client) RemoveAll(ctx context.Context, name string) error {
	return pathError("removeall", name, unlessGone(c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		if p.Name == "" {
			return errRemoveSelf
		}
		return treeRemover{c.engine}.remove(ctx, p.Entry())
	})))
}

// A treeRemover goes through a tree by inode, so that no path is followed twice.
type treeRemover struct{ engine *engine.Engine }

func (r treeRemover) remove(ctx context.Context, name engine.Name) error {
	attr, err := r.engine.Lookup(ctx, name)
	if err != nil {
		return err
	}
	folder := attr.Type() == syscall.S_IFDIR
	if folder {
		if err := r.empty(ctx, attr.Ino); err != nil {
			return err
		}
	}
	return r.engine.Remove(ctx, name, folder)
}

// empty removes all that is in a folder.
func (r treeRemover) empty(ctx context.Context, folder uint64) error {
	for l := (listing{}); !l.last; {
		if err := l.fetch(ctx, r.engine, folder); err != nil {
			return err
		}
		files, filesCtx := errgroup.WithContext(ctx)
		files.SetLimit(removals)
		for _, entry := range l.entries {
			if entry.Type != syscall.S_IFDIR {
				files.Go(func() error {
					return unlessGone(r.engine.Remove(filesCtx, engine.Name{Dir: folder, Name: entry.Name}, false))
				})
			}
		}
		if err := files.Wait(); err != nil {
			return err
		}
		for _, entry := range l.entries {
			if entry.Type == syscall.S_IFDIR {
				if err := unlessGone(r.remove(ctx, engine.Name{Dir: folder, Name: entry.Name})); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// unlessGone drops the error that says that another client was quicker.
func unlessGone(err error) error {
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ESTALE) {
		return nil
	}
	return err
}
