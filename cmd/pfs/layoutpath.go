package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// layoutXattr is how a mount shows a layout. It takes no key, and the kernel
// checks the user's rights.
const layoutXattr = "user.pfs.layout"

// layoutRefusals says what a mount means by an errno, which is all that it can answer.
var layoutRefusals = map[syscall.Errno]string{
	syscall.ERANGE:    "the layout needs more I/O servers than the cluster has: ask for fewer, or add servers (pfs status lists them)",
	syscall.ENXIO:     "the layout names an I/O server that the cluster does not have: pfs status lists their ids",
	syscall.ENOTEMPTY: "the file has been written, so its layout is fixed: set the layout on a new file or on its folder",
	syscall.EINVAL:    "the cluster finds the layout impossible: compare it with what pfs layout get shows",
	syscall.EACCES:    "permission denied: it takes read permission to see a layout, and write permission to set one",
	syscall.EPERM:     "only its owner may set the layout of a sticky folder",
	syscall.ENOENT:    "no such file or folder: check the path, and make missing folders with mkdir",
	syscall.EROFS:     "the mount is read-only: use one that is not",
	syscall.ENOTCONN:  "the mount's process has died: run pfsmount again",
	syscall.EIO:       "the mount cannot reach its cluster: see the log of pfsmount",
}

func getLayout(ctx context.Context, flags cli.ClusterFlags, path string) (l layout.Layout, err error) {
	mounted, err := inMount(path)
	if err != nil {
		return l, err
	}
	if mounted {
		l, err = getLayoutXattr(path)
		return l, explainRefusal(path, err)
	}
	err = inCluster(ctx, flags, path, func(c *client.Client) (err error) {
		l, err = c.Layout(ctx, path)
		return err
	})
	return l, err
}

func setLayout(ctx context.Context, flags cli.ClusterFlags, path string, l layout.Layout) error {
	mounted, err := inMount(path)
	if err != nil {
		return err
	}
	if mounted {
		return explainRefusal(path, setLayoutXattr(path, []byte(l.String())))
	}
	return inCluster(ctx, flags, path, func(c *client.Client) error { return c.SetLayout(ctx, path, l) })
}

func getLayoutXattr(path string) (l layout.Layout, err error) {
	if err := checkHasLayout(path); err != nil {
		return l, err
	}
	text := make([]byte, wire.MaxXattrValue)
	n, err := unix.Getxattr(path, layoutXattr, text)
	if err != nil {
		return l, err
	}
	err = l.UnmarshalText(text[:n])
	return l, err
}

func setLayoutXattr(path string, text []byte) error {
	err := checkHasLayout(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createWithLayout(path, text); !errors.Is(err, syscall.EEXIST) {
			return err
		}
	} else if err != nil {
		return err
	}
	return unix.Setxattr(path, layoutXattr, text, 0)
}

// createWithLayout gives the file its name last, so nobody sees it without the
// layout, and a refusal leaves nothing behind.
func createWithLayout(path string, text []byte) error {
	dir, _ := filepath.Split(path)
	fd, err := unix.Open(cmp.Or(dir, "."), unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Fsetxattr(fd, layoutXattr, text, 0); err != nil {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func checkHasLayout(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New("only regular files and folders have layouts")
	}
	return nil
}

func explainRefusal(path string, err error) error {
	if err == nil {
		return nil
	}
	if errno, _ := errors.AsType[syscall.Errno](err); layoutRefusals[errno] != "" {
		return fmt.Errorf("%s: %s", path, layoutRefusals[errno])
	}
	return fmt.Errorf("%s: %w", path, err)
}
