package locate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

// keyOfMount returns the file of the mount's own key, if this user can read that.
// It fails only if the mount is dead.
func (p Place) keyOfMount() (string, error) {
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
func (p Place) hasKey() bool { return p.Cluster.Key != "" || settings.Env(settings.KeyVar) != "" }

// NeedsMount reports whether a call failed for want of a key that the cluster takes,
// so that the mount is this user's only way in. If a key was named for this command,
// its refusal is an error. If a default key is refused, the mount is asked instead.
func (p Place) NeedsMount(failure error) bool {
	if failure == nil || !p.Mounted || p.hasKey() {
		return false
	}
	_, noKey := settings.Find(p.Cluster.Meta, "")
	return noKey != nil || wire.CodeOf(failure) == wire.CodeRefused
}

// askMount reads an xattr that is the same all over a mount.
func (p Place) askMount(xattr string) (value []byte, err error) {
	err = p.atNearest(func(local, _ string) (err error) {
		value, err = GetXattr(local, xattr)
		return err
	})
	return value, err
}

// atNearest runs work with the local path and the cluster's path of a place in a mount.
// If the place does not exist, it tries each folder above it in turn.
func (p Place) atNearest(work func(local, name string) error) error {
	err := work(p.Typed, p.Name)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	local, unresolved := paths.Resolve(p.Typed)
	for name := p.Name; unresolved == nil && name != "/" && errors.Is(err, fs.ErrNotExist); {
		local, name = path.Dir(local), path.Dir(name)
		err = work(local, name)
	}
	return err
}

// GetXattr reads an extended attribute through the kernel.
func GetXattr(local, xattr string) ([]byte, error) {
	value := make([]byte, wire.MaxXattrValue)
	n, err := unix.Getxattr(local, xattr, value)
	return value[:max(n, 0)], err
}

var errMoved = errors.New("the mounted folder has been moved, so its path in the cluster is not known: mount it again")

// Confirm checks that both names of a place lead to the same inode. The table of
// mounts keeps the name that a folder had when it was mounted.
func (p Place) Confirm(ctx context.Context, c *client.Client) error {
	if !p.Mounted {
		return nil
	}
	return p.atNearest(func(local, name string) error {
		here, err := os.Stat(local)
		if err != nil {
			return err
		}
		there, err := c.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && InodeOf(here) != InodeOf(there) {
			return errMoved
		}
		return err
	})
}
