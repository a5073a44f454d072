package binds

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A table is the kernel's list of mounts. Reading it asks no filesystem, so it works when one is dead.
type table []*mountinfo.Info

func readTable() (table, error) { return mountinfo.GetMounts(nil) }

// at returns the mount that is visible on a resolved path, or nil.
func (t table) at(point string) *mountinfo.Info {
	for _, m := range slices.Backward(t) {
		if m.Mountpoint == point {
			return m
		}
	}
	return nil
}

// resolve returns a mount point as the table has it. The last name is not followed, nor even looked at.
func resolve(point string) (string, error) {
	point = filepath.Clean(point)
	dir, err := filepath.EvalSymlinks(filepath.Dir(point))
	if errors.Is(err, fs.ErrNotExist) {
		return point, nil
	}
	return filepath.Join(dir, filepath.Base(point)), err
}

// find returns a mount point's resolved path, and the table.
func find(point string) (string, table, error) {
	point, err := resolve(point)
	if err != nil {
		return "", nil, err
	}
	t, err := readTable()
	return point, t, err
}

// shows reports whether m is a bind mount of a folder of the mount whole.
func shows(m, whole *mountinfo.Info, folder string) bool {
	return m.Major == whole.Major && m.Minor == whole.Minor && m.Root == folder
}

// dead reports whether a mount has lost its daemon for good. Unlike stat, statfs is never cached.
func dead(point string) bool {
	return errors.Is(unix.Statfs(point, new(unix.Statfs_t)), syscall.ENOTCONN)
}
