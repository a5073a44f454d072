package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/paths"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// keyOfMount returns the file of the mount's own key, if this user can read that.
// It fails only if the mount is dead.
func (p place) keyOfMount() (string, error) {
	file, err := p.askMount(wire.XattrKeyFile)
	if err == nil {
		_, err = auth.Load(string(file))
	}
	switch {
	case err == nil:
		return string(file), nil
	case errors.Is(err, unix.ENOTCONN):
		return "", err
	}
	return "", nil
}

// hasKey reports whether a key was chosen for this command, and is not merely the usual one.
func (p place) hasKey() bool { return p.cluster.Key != "" || settings.Env(settings.KeyVar) != "" }

// needsMount reports whether a call failed for want of a key that the cluster takes,
// so that the mount is this user's only way in. A key that was meant for this command
// gets its error, and one that was only lying about does not.
func (p place) needsMount(failure error) bool {
	if failure == nil || !p.mounted || p.hasKey() {
		return false
	}
	_, noKey := settings.Find(p.cluster.Meta, "")
	return noKey != nil || wire.CodeOf(failure) == wire.CodeRefused
}

// askMount reads an xattr that is the same all over a mount.
func (p place) askMount(xattr string) (value []byte, err error) {
	err = p.atNearest(func(local, _ string) (err error) {
		value, err = getXattr(local, xattr)
		return err
	})
	return value, err
}

// atNearest runs work on both names of a place in a mount or, while that finds it
// missing, of the folders above it.
func (p place) atNearest(work func(local, name string) error) error {
	err := work(p.typed, p.name)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	local, unresolved := paths.Resolve(p.typed)
	for name := p.name; unresolved == nil && name != "/" && errors.Is(err, fs.ErrNotExist); {
		local, name = path.Dir(local), path.Dir(name)
		err = work(local, name)
	}
	return err
}

func getXattr(local, xattr string) ([]byte, error) {
	value := make([]byte, wire.MaxXattrValue)
	n, err := unix.Getxattr(local, xattr, value)
	return value[:max(n, 0)], err
}

var errMoved = errors.New("the mounted folder has been moved, so its path in the cluster is not known: mount it again")

// confirm checks that both names of a place lead to the same inode. The table of
// mounts keeps the name that a folder had when it was mounted.
func (p place) confirm(ctx context.Context, c *client.Client) error {
	if !p.mounted {
		return nil
	}
	return p.atNearest(func(local, name string) error {
		here, err := os.Stat(local)
		if err != nil {
			return err
		}
		there, err := c.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && inodeOf(here) != inodeOf(there) {
			return errMoved
		}
		return err
	})
}
