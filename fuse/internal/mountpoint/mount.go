package mountpoint

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/wire"
)

// Mount makes the mount, and returns its descriptor of /dev/fuse.
func (p *Point) Mount(o *gofuse.MountOptions) (conn *os.File, err error) {
	options := append(slices.Clone(o.Options), fmt.Sprint("max_read=", o.MaxWrite))
	if o.AllowOther {
		options = append(options, "allow_other")
	}
	if o.DirectMountStrict {
		conn, err = p.mountAsRoot(o.FsName, o.DirectMountFlags, options)
	} else {
		conn, err = p.mountByHelper(append(options, "fsname="+o.FsName, "subtype="+o.Name))
	}
	if err != nil {
		return nil, err
	}
	top, err := p.top()
	if top == nil {
		return nil, errors.Join(errors.New("the mount has gone"), err, conn.Close())
	}
	p.device = handover.Device{Major: uint32(top.Major), Minor: uint32(top.Minor)}
	return conn, nil
}

func (p Point) mountAsRoot(source string, flags uintptr, options []string) (*os.File, error) {
	// Go's poller must not have the descriptor, so it is not opened by package os.
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,%s", fd, unix.S_IFDIR, os.Geteuid(), os.Getegid(), strings.Join(options, ","))
	if err := unix.Mount(source, p.path, wire.MountType, flags, data); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), device), nil
}

func (p Point) mountByHelper(options []string) (*os.File, error) {
	ours, theirs, err := handover.SocketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	escape := strings.NewReplacer(`\`, `\\`, `,`, `\,`)
	for i, option := range options {
		options[i] = escape.Replace(option)
	}
	cmd := exec.Command(Helper, "-o", strings.Join(options, ","), "--", p.path)
	cmd.Env, cmd.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{theirs}
	out, err := cmd.CombinedOutput()
	if theirs.Close(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", Helper, err, strings.TrimSpace(string(out)))
	}
	_, files, err := handover.Receive(ours)
	if len(files) != 1 {
		return nil, errors.Join(fmt.Errorf("%s gave no descriptor", Helper), err)
	}
	return files[0], nil
}

// Existing returns the point of a mount that another process has made.
func Existing(path string, device handover.Device) Point { return Point{path: path, device: device} }

// Device returns that of the mount, once it has been made.
func (p Point) Device() handover.Device { return p.device }
