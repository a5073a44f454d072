package copier

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
)

// Cluster returns the files of a cluster.
func Cluster(c *client.Client) FS { return cluster{c} }

type cluster struct{ *client.Client }

func (c cluster) open(ctx context.Context, name string) (reader, error) {
	f, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return f.WithContext(ctx), nil
}

func (c cluster) mayWrite(ctx context.Context, name string) error {
	f, err := c.OpenFile(ctx, name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return f.Close()
}

func (c cluster) createTemp(ctx context.Context, p Path, perm fs.FileMode, old fs.FileInfo) (tempFile, error) {
	var f *client.File
	create := func(l layout.Layout) (err error) {
		f, err = c.OpenFile(ctx, p.parent().Name, os.O_WRONLY|unix.O_TMPFILE, perm, client.WithLayout(l))
		return err
	}
	var l layout.Layout
	var err error
	if old == nil || !old.Mode().IsRegular() {
		err = create(l)
	} else if l, err = c.Layout(ctx, p.Name); err == nil {
		err = keepLayout(l, old, create)
	}
	if err != nil {
		return nil, err
	}
	return clusterTemp{f.WithContext(ctx)}, nil
}

// createNarrowTemp makes a temporary file of one object, with as many of its folder's copies as there are servers for.
func (c cluster) createNarrowTemp(ctx context.Context, p Path, perm fs.FileMode) (tempFile, error) {
	folder, err := c.Layout(ctx, p.parent().Name)
	if err != nil {
		return nil, err
	}
	for l := (layout.Layout{Distribution: layout.Basic, Copies: max(folder.Copies, folder.MinCopies, 1)}); ; l.Copies-- {
		f, err := c.OpenFile(ctx, p.parent().Name, os.O_WRONLY|unix.O_TMPFILE, perm, client.WithLayout(l))
		if err == nil {
			return clusterTemp{f.WithContext(ctx)}, nil
		}
		if l.Copies == 1 || !errors.Is(err, unix.ERANGE) {
			return nil, err
		}
	}
}

// settle has work to do only in a folder that is durable at fsync. Elsewhere the sync costs nothing.
func (c cluster) settle(ctx context.Context, folder string, change func() error) error {
	f, err := c.Open(ctx, folder)
	if errors.Is(err, fs.ErrPermission) {
		return change() // the folder takes files but can't be read, so this is left to the end of the session
	} else if err != nil {
		return err
	}
	defer f.Close()
	failure := change()
	return cmp.Or(f.WithContext(ctx).Sync(), failure)
}

type clusterTemp struct{ *client.File }

func (d clusterTemp) link(ctx context.Context, name string) error {
	return d.WithContext(ctx).Link(name)
}
