package copier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

type localTemp struct {
	*os.File
	// spare is its hidden name on a filesystem where every file needs one, such as NFS.
	spare string
}

func (local) createTemp(_ context.Context, p Path, perm fs.FileMode, old fs.FileInfo) (_ tempFile, err error) {
	d := &localTemp{}
	if d.File, err = os.OpenFile(p.parent().Name, os.O_WRONLY|unix.O_TMPFILE, perm); errors.Is(err, syscall.EOPNOTSUPP) {
		d.spare = p.spare().Name
		d.File, err = os.OpenFile(d.spare, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	}
	if err != nil {
		return nil, err
	}
	if old != nil && old.Mode().IsRegular() {
		if err := d.takeLayout(p.Name, old); err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	return d, nil
}

// takeLayout is for a file in a pfs mount. No other has that xattr.
func (d *localTemp) takeLayout(name string, old fs.FileInfo) error {
	var l layout.Layout
	text := make([]byte, wire.MaxXattrValue)
	if n, err := unix.Getxattr(name, wire.XattrLayout, text); err != nil || l.UnmarshalText(text[:n]) != nil {
		return nil
	}
	return keepLayout(l, old, func(l layout.Layout) error {
		return unix.Setxattr(d.path(), wire.XattrLayout, []byte(l.String()), 0)
	})
}

func (d *localTemp) path() string { return fmt.Sprint("/proc/self/fd/", d.Fd()) }

func (d *localTemp) Chtimes(atime, mtime time.Time) error {
	return setTimes(d.path(), atime, mtime, 0)
}

func (d *localTemp) link(_ context.Context, name string) error {
	if d.spare != "" {
		err := os.Rename(d.spare, name)
		if err == nil {
			d.spare = ""
		}
		return err
	}
	if err := unix.Linkat(unix.AT_FDCWD, d.path(), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	// Syncing the folder need not write the file's new count of links.
	return d.Sync()
}

func (d *localTemp) Close() error {
	err := d.File.Close()
	if d.spare != "" {
		err = errors.Join(err, os.Remove(d.spare))
	}
	return err
}
