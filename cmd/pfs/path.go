package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/settings"
)

// inMount reports whether a path leads into a pfs mount of this machine.
func inMount(path string) (bool, error) {
	if path == "" {
		return false, errors.New("the path is empty: name a file or folder")
	}
	switch _, _, err := client.Resolve(path); {
	case err == nil, errors.Is(err, syscall.ENOTCONN):
		return true, nil
	case errors.Is(err, client.ErrNotMounted):
		return false, nil
	case filepath.Dir(path) != path:
		// What stopped the way down may be in a mount or outside.
		return inMount(filepath.Dir(path))
	default:
		return false, err
	}
}

// inCluster runs work on a path that is in no mount, and so must be the named
// cluster's. It never falls back on the embedded cluster, where a mistyped local
// path would make a stray file.
func inCluster(ctx context.Context, flags cli.ClusterFlags, path string, work func(*client.Client) error) error {
	addr := settings.Meta(flags.Meta)
	if addr == "" {
		return fmt.Errorf("%s is not inside a pfs mount: give a path that is, or name the cluster with --meta and --key", path)
	}
	c, err := client.Dial(ctx, addr, client.WithKeyFile(flags.Key))
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // without the package's "pfs: "
	}
	if err = work(c); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w in the cluster at %s: give a path from its root, or one inside a mount", err, addr)
	}
	return errors.Join(err, c.Close())
}
