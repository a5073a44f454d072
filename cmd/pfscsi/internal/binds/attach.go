package binds

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// openFolder opens a folder of the node's mount. All later steps go by the descriptor, so a pod that
// swaps a folder for a symbolic link gains nothing.
func openFolder(whole *mountinfo.Info, folder string) (*os.File, error) {
	root, err := os.OpenFile(whole.Mountpoint, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var fd int
	err = retry(func() (err error) {
		fd, err = unix.Openat2(int(root.Fd()), "."+folder, &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
		})
		return err
	})
	switch {
	case errors.Is(err, syscall.ENOENT):
		return nil, status.Errorf(codes.NotFound, "the cluster has no folder %q", folder)
	case errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EXDEV):
		return nil, status.Errorf(codes.FailedPrecondition, "%q leads through a symbolic link, a file or another mount, and a volume must be a plain folder", folder)
	case err != nil:
		return nil, syscallError("open", folder, err)
	}
	return os.NewFile(uintptr(fd), folder), nil
}

// attach sets the flags before the mount appears. A remount would leave a moment in which it is
// writable, and would not pass from the driver's container to the node's own namespace.
func attach(folder *os.File, target string, attrs Attrs) error {
	tree, err := unix.OpenTree(int(folder.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return syscallError("open_tree", folder.Name(), err)
	}
	defer unix.Close(tree)
	// As a peer of the node's mount, it would pass what one pod mounts inside it on to all others.
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: uint64(attrs), Propagation: unix.MS_PRIVATE}); err != nil {
		return syscallError("mount_setattr", folder.Name(), err)
	}
	if err := os.Mkdir(target, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syscallError("move_mount", target, unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func syscallError(op, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSYS):
		return status.Errorf(codes.FailedPrecondition, "%s %q: %v: the driver needs Linux 5.12", op, name, err)
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// retry repeats a call on a FUSE mount that one of the runtime's signals has interrupted.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
