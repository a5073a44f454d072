package client

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

// Layout returns the whole layout of a file, with its servers. For a folder it
// returns the fields that are set, which new files and folders in it inherit.
//
// The layout names no server that has been removed. A folder's list with such a
// server becomes a stripe count. A file's list has the server of each object, so it
// may name one twice after a drain or while a server is down. Such a list can't be
// set: clear Servers before you give the layout to another file.
func (c *Client) Layout(ctx context.Context, name string) (l layout.Layout, err error) {
	err = c.paths.AtInode(ctx, name, func(attr engine.Attr) (err error) {
		l, err = c.engine.Layouts.GetWithPrimaries(ctx, attr.Ino, 0)
		return err
	})
	return l, pathError("getlayout", name, err)
}

// Placement returns the servers that have each of a file's objects now.
func (c *Client) Placement(ctx context.Context, name string) (p layout.Placement, err error) {
	err = c.paths.AtInode(ctx, name, func(attr engine.Attr) (err error) {
		p, err = c.engine.Layouts.Placement(ctx, attr.Ino)
		return err
	})
	return p, pathError("getlayout", name, err)
}

// SetLayout sets the fields that l has, and keeps the others. On a folder it
// affects only what is made later. If the name is missing, it creates an empty
// file with the mode 0o666, less the umask.
//
// Once a file has been written its layout is fixed, except for Durable. Asking for
// another is an error that matches ENOTEMPTY.
func (c *Client) SetLayout(ctx context.Context, name string, l layout.Layout) error {
	if err := checkLayout(l); err != nil {
		return pathError("setlayout", name, err)
	}
	spec := c.user.spec(syscall.S_IFREG | 0o666)
	spec.Layout = &l
	return pathError("setlayout", name, c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		attr, err := p.Find(ctx, true)
		created := false
		if errors.Is(err, syscall.ENOENT) && !p.Slash {
			// Find may have stopped short of the last name.
			if p, err = c.paths.Locate(ctx, name); err == nil {
				attr, created, err = p.FindOrCreate(ctx, spec, false, true)
			}
		}
		if err != nil || created {
			return err
		}
		return c.engine.Layouts.Set(ctx, attr.Ino, engine.KeyHolder, l, false)
	}))
}

// ClearLayout unsets all fields of a folder's layout, or gives a file that has
// not been written the cluster's defaults.
func (c *Client) ClearLayout(ctx context.Context, name string) error {
	return pathError("setlayout", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		return c.engine.Layouts.Set(ctx, attr.Ino, engine.KeyHolder, layout.Layout{}, true)
	}))
}

// UnsetLayout is [Client.ClearLayout] for the fields that some keys name, as
// [layout.Layout.Unset] takes them. The others stay as they are.
func (c *Client) UnsetLayout(ctx context.Context, name string, keys ...string) error {
	return pathError("setlayout", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		return c.engine.Layouts.Unset(ctx, attr.Ino, engine.KeyHolder, keys...)
	}))
}

func checkLayout(l layout.Layout) error {
	if err := l.Validate(); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// Layout returns the file's layout. See [Client.Layout].
func (f *File) Layout() (l layout.Layout, err error) {
	err = f.h.call(f.ctx, "getlayout", anyAccess, func() (err error) {
		l, err = f.h.client.engine.Layouts.GetWithPrimaries(f.ctx, f.h.ino, 0)
		return err
	})
	return l, err
}

// serverAtLag spares a request for each call to a program that asks about every stripe unit.
const serverAtLag = time.Second

// ServerAt returns the server that the layout gives the byte at off, whether or
// not that has been written, and the number of bytes from there to the end of its
// stripe unit. A file within its inline size has nothing on that server yet.
// It may take a second to notice that an object has moved.
func (f *File) ServerAt(off int64) (server layout.ServerID, n int64, err error) {
	err = f.h.call(f.ctx, "getlayout", fileAccess, func() error {
		if err := checkOffset("offset", off); err != nil {
			return err
		}
		l, err := f.h.client.engine.Layouts.GetWithPrimaries(f.ctx, f.h.ino, serverAtLag)
		if err != nil {
			return err
		}
		pattern, err := striping.New(l)
		if err != nil {
			return err
		}
		object, _, rest := pattern.Locate(off)
		server, n = l.Servers[object], rest
		return nil
	})
	return server, n, err
}
