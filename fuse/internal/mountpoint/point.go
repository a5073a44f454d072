// Package mountpoint deals with a mount from outside: the folder that it covers, its line in the
// kernel's table of mounts, and the calls that make and end it.
package mountpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

const (
	device = "/dev/fuse"
	// Helper mounts and unmounts for an ordinary user.
	Helper = "fusermount3"
)

// CheckDevice reports why this process can't make FUSE mounts.
func CheckDevice(o *gofuse.MountOptions) error {
	switch err := unix.Access(device, unix.R_OK|unix.W_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no %s: run modprobe fuse, or start the container with --device %[1]s", device)
	case err != nil:
		return fmt.Errorf("cannot use %s: %w: run as root, or have root run chmod 666 %[1]s", device, err)
	case o.DirectMountStrict:
		return nil
	}
	if _, err := exec.LookPath(Helper); err != nil {
		return fmt.Errorf("an ordinary user needs %s to mount: install the fuse3 package, or run as root", Helper)
	}
	return nil
}

// A Point is a folder to mount on.
type Point struct {
	path    string
	missing bool
	dead    bool // a pfs mount whose process is gone is in the way
	// device is zero until the mount has been made.
	device handover.Device
}

// Find returns the mount point for dir, or why pfs can't be mounted there. It changes nothing.
func Find(dir string) (Point, error) {
	if dir == "" {
		return Point{}, errors.New("the mount point is empty: name a folder")
	}
	path, err := paths.Resolve(dir)
	if err != nil {
		return Point{}, fmt.Errorf("cannot mount on %s: %w", dir, err)
	}
	p := Point{path: path}
	if top, err := p.top(); err != nil {
		return p, err
	} else if top != nil && top.FSType == wire.MountType {
		// Unlike stat, statfs is never answered from the kernel's cache.
		if p.dead = errors.Is(unix.Statfs(path, new(unix.Statfs_t)), syscall.ENOTCONN); !p.dead {
			return p, wire.Errorf(syscall.EBUSY, "pfs is already mounted on %s: unmount it first, choose another folder, or give --take-over", path)
		}
		return p, nil
	}
	info, err := os.Stat(path)
	switch p.missing = errors.Is(err, fs.ErrNotExist); {
	case p.missing:
		return p, creatable(path)
	case err != nil:
		return p, fmt.Errorf("cannot mount on %s: %w", path, errors.Unwrap(err))
	case !info.IsDir():
		return p, fmt.Errorf("cannot mount on %s: it is not a folder", path)
	case errors.Is(unix.Access(path, unix.W_OK), syscall.EACCES):
		return p, fmt.Errorf("cannot mount on %s: you may not write there: choose a folder of your own, such as ~/pfs", path)
	}
	return p, nil
}

// Path is absolute, and has no symbolic links.
func (p Point) Path() string { return p.path }

func creatable(path string) error {
	parent := filepath.Dir(path)
	err := unix.Access(parent, unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrNotExist) {
		return creatable(parent)
	}
	if err != nil {
		return fmt.Errorf("cannot make %s: %w: choose a folder of your own, such as ~/pfs, or run as root", path, err)
	}
	return nil
}

// top returns the mount that is visible at the mount point, or nil.
func (p Point) top() (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != p.path, false })
	if len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], nil
}

// is reports whether a line of the table is this mount's, and not that of a later one in its place.
func (p Point) is(m *mountinfo.Info) bool {
	return p.device == handover.Device{Major: uint32(m.Major), Minor: uint32(m.Minor)}
}

// Clear makes the mount point ready.
func (p *Point) Clear() error {
	if p.dead {
		defer func() { p.dead = false }()
		return p.Detach()
	}
	return os.MkdirAll(p.path, 0o755)
}

// Unmake undoes Clear after a mount has failed.
func (p Point) Unmake() {
	if p.missing {
		_ = os.Remove(p.path) // the mount's failure is what the user needs to hear
	}
}

// Detach unmounts, even if programs are using the mount.
func (p Point) Detach() error {
	top, err := p.top()
	if err != nil || top == nil || top.FSType != wire.MountType || !p.dead && !p.is(top) {
		return err
	}
	if os.Geteuid() == 0 {
		return os.NewSyscallError("unmount "+p.path, unix.Unmount(p.path, unix.MNT_DETACH))
	}
	if out, err := exec.Command(Helper, "-u", "-z", "--", p.path).CombinedOutput(); err != nil {
		return fmt.Errorf("unmount %s: %w: %s", p.path, err, strings.TrimSpace(string(out)))
	}
	return nil
}

// SetReadAhead lets the kernel send reads of that size, which only root can.
func (p Point) SetReadAhead(bytes int) error {
	top, err := p.top()
	if top == nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", top.Major, top.Minor), []byte(strconv.Itoa(bytes>>10)), 0)
}

// CheckNoSymfollow fails if the kernel has ignored that flag, as it does with any that it doesn't know.
func (p Point) CheckNoSymfollow(flags uintptr) error {
	if flags&unix.MS_NOSYMFOLLOW == 0 {
		return nil
	}
	top, err := p.top()
	if top != nil && !slices.Contains(strings.Split(top.Options, ","), "nosymfollow") {
		return errors.New("this kernel ignores nosymfollow, which needs Linux 5.10: leave the option out")
	}
	return err
}
