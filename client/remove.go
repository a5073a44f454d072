package client

import (
	"context"
	"errors"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/engine"
)

// removals is how many names RemoveAll removes at once, so that they share the
// metadata server's syncs.
const removals = 16

var errRemoveSelf = invalid(`the root, "." and ".." can't be removed`)

// Remove removes a name: that of a file, or of an empty folder.
func (c *Client) Remove(ctx context.Context, name string) error {
	return pathError("remove", name, c.atPlace(ctx, name, func(p *place) error {
		if p.name == "" {
			return errRemoveSelf
		}
		attr, _ := c.engine.Peek(p.entry())
		folder := p.slash || attr.Type() == syscall.S_IFDIR
		err := c.engine.Remove(ctx, p.entry(), folder)
		if !p.slash && (errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR)) {
			err = c.engine.Remove(ctx, p.entry(), !folder)
		}
		return err
	}))
}

// RemoveAll removes a name and all that is below it, without following symbolic
// links. A name that is missing is no error. It stops at the first failure.
func (c *Client) RemoveAll(ctx context.Context, name string) error {
	return pathError("removeall", name, unlessGone(c.atPlace(ctx, name, func(p *place) error {
		if p.name == "" {
			return errRemoveSelf
		}
		return c.removeTree(ctx, p.entry())
	})))
}

func (c *Client) removeTree(ctx context.Context, name engine.Name) error {
	attr, err := c.engine.Lookup(ctx, name)
	if err != nil {
		return err
	}
	folder := attr.Type() == syscall.S_IFDIR
	if folder {
		if err := c.empty(ctx, attr.Ino); err != nil {
			return err
		}
	}
	return c.engine.Remove(ctx, name, folder)
}

// empty removes all that is in a folder.
func (c *Client) empty(ctx context.Context, folder uint64) error {
	for l := (listing{}); !l.last; {
		if err := l.fetch(ctx, c.engine, folder); err != nil {
			return err
		}
		files, filesCtx := errgroup.WithContext(ctx)
		files.SetLimit(removals)
		for _, entry := range l.entries {
			if entry.Type != syscall.S_IFDIR {
				files.Go(func() error {
					return unlessGone(c.engine.Remove(filesCtx, engine.Name{Dir: folder, Name: entry.Name}, false))
				})
			}
		}
		if err := files.Wait(); err != nil {
			return err
		}
		for _, entry := range l.entries {
			if entry.Type == syscall.S_IFDIR {
				if err := unlessGone(c.removeTree(ctx, engine.Name{Dir: folder, Name: entry.Name})); err != nil {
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
