package mountpoint

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenAbort opens the connection's abort file. Containers seldom have the control
// filesystem mounted, but root can have one of its own.
func (p Point) OpenAbort() (*os.File, error) {
	name := fmt.Sprint(p.device.Minor, "/abort")
	if f, err := os.OpenFile("/sys/fs/fuse/connections/"+name, os.O_WRONLY, 0); err == nil || os.Geteuid() != 0 {
		return f, err
	}
	control, err := unix.Fsopen("fusectl", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(control)
	if err := unix.FsconfigCreate(control); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	root, err := unix.Fsmount(control, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	defer unix.Close(root)
	fd, err := unix.Openat(root, name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open "+name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}
