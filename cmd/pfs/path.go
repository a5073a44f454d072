package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/paths"
)

// clusterPrefix marks a path that starts at the cluster's root. Without it a path
// is this machine's, so a mount that is missing can't make one mean something else.
const clusterPrefix = "pfs:"

const pathHelp = `A PATH is inside a mount, which says what cluster it is, or else it is written
pfs:/from/the/root and needs no mount.`

// errURL keeps a host's name from being taken for a folder's.
var errURL = errors.New("looks like a URL: write pfs:/from/the/root with one slash, and name the cluster with --meta")

// A place is a path of a cluster.
type place struct {
	typed   string
	cluster cli.ClusterFlags
	name    string // from the cluster's root
	mounted bool   // typed leads into a mount
}

// locate's error matches [client.ErrNotMounted] for a path that is only this machine's.
func locate(flags cli.ClusterFlags, typed string) (p place, err error) {
	p = place{typed: typed, cluster: flags}
	if name, ok := strings.CutPrefix(typed, clusterPrefix); ok {
		if strings.HasPrefix(name, "//") {
			return p, fmt.Errorf("%s %w", plain(typed), errURL)
		}
		usual, err := usualCluster(flags)
		p.cluster, p.name = usual.cluster, "/"+strings.TrimPrefix(name, "/")
		return p, err
	}
	if typed == "" {
		return p, errors.New("the path is empty: name a file or folder")
	}
	p.cluster.Meta, p.name, err = client.Resolve(typed)
	if errors.Is(err, client.ErrNotMounted) {
		return p, fmt.Errorf("%s is %w: give a path that is, or one from the cluster's root, such as %s/run", plain(typed), client.ErrNotMounted, clusterPrefix)
	} else if err != nil {
		return p, p.explain(err)
	}
	p.mounted = true
	if flags.Meta != "" && !sameCluster(flags.Meta, p.cluster.Meta) {
		return p, fmt.Errorf("%s is in a mount of %s, and --meta or this command's meta setting names %s: leave that out, or write the path as %s%s",
			plain(typed), plain(p.cluster.Meta), plain(flags.Meta), clusterPrefix, plain(p.name))
	}
	key, err := p.keyOfMount()
	if !p.hasKey() {
		p.cluster.Key = key
	}
	return p, p.explain(err)
}

func isFromRoot(typed string) bool { return strings.HasPrefix(typed, clusterPrefix) }

// hasWildcard is true of a path that a shell would have expanded, were it this machine's.
func (p place) hasWildcard() bool {
	return isFromRoot(p.typed) && strings.ContainsAny(p.typed, "*?[")
}

// child returns the place of an entry of a folder, for use in a session.
func (p place) child(entry string) place {
	return place{typed: strings.TrimRight(p.typed, "/") + "/" + entry, cluster: p.cluster, name: p.name + "/" + entry}
}

// explain names the place as it was typed.
func (p place) explain(err error) error {
	switch err = paths.Cause(err); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOTCONN):
		err = errors.New("the mount's process has died: run pfsmount again")
	case p.mounted && err == syscall.EIO: //nolint:errorlint // a bare errno is the mount's
		err = errors.New("the mount cannot reach its cluster: see the log of pfsmount")
	case errors.Is(err, fs.ErrNotExist) && p.hasWildcard():
		err = fmt.Errorf("%w; wildcards do not work after %s, so name the folder, or use a path in a mount", err, clusterPrefix)
	}
	if p.typed == currentFolder {
		return fmt.Errorf("the current folder: %w", err)
	}
	return fmt.Errorf("%s: %w", plain(p.typed), err)
}

func (p place) dial(ctx context.Context) (*client.Client, error) {
	c, err := client.Dial(ctx, p.cluster.Meta, client.WithKeyFile(p.cluster.Key))
	return c, cmp.Or(errors.Unwrap(err), err) // without the package's "pfs: "
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// inSession runs work in a session with the place's cluster.
func (p place) inSession(ctx context.Context, work func(*client.Client) error) error {
	c, err := p.dial(ctx)
	if err != nil {
		return err
	}
	if err = p.explain(p.confirm(ctx, c)); err == nil {
		err = work(c)
	}
	return errors.Join(err, c.Close())
}

func (p place) inode(ctx context.Context) (ino uint64, err error) {
	err = p.inSession(ctx, func(c *client.Client) error {
		info, err := c.Stat(ctx, p.name)
		if err == nil {
			ino = inodeOf(info)
		}
		return p.explain(err)
	})
	return ino, err
}
