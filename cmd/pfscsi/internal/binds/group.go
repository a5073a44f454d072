package binds

import (
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// What kubelet adds to the modes of a volume for a pod's fsGroup.
const (
	fileBits   = 0o660
	folderBits = 0o770 | unix.S_ISGID
)

// giveToGroup does what kubelet does for fsGroupChangePolicy OnRootMismatch. Left to kubelet, the
// default would be a walk of the whole volume for each pod that shares it. The top folder is changed
// last, so it shows that a walk has come to its end.
func giveToGroup(top *os.File, gid uint32) error {
	st, err := statOf(top)
	if err != nil || st.Gid == gid && st.Mode&folderBits == folderBits {
		return err
	}
	return regroup(top, gid)
}

// regroup goes by descriptors that are open with O_PATH, since other pods may be changing the tree.
func regroup(f *os.File, gid uint32) error {
	st, err := statOf(f)
	if err != nil {
		return err
	}
	mode := st.Mode&0o7777 | fileBits
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return nil
	case unix.S_IFDIR:
		mode |= folderBits
		if err := regroupEntries(f, gid); err != nil {
			return err
		}
	default:
		if st.Gid != gid { // as chown does
			mode &^= unix.S_ISUID | unix.S_ISGID
		}
	}
	if st.Gid != gid {
		err = os.Chown(procPath(f), -1, int(gid))
	}
	if err == nil && mode != st.Mode&0o7777 {
		err = retry(func() error { return unix.Chmod(procPath(f), mode) })
	}
	if errors.Is(err, syscall.EPERM) {
		return nil // it is immutable, which must not keep every pod from starting
	}
	return syscallError("give to the fsGroup", f.Name(), err)
}

func regroupEntries(folder *os.File, gid uint32) error {
	listing, err := os.Open(procPath(folder))
	if err != nil {
		return err
	}
	defer listing.Close()
	for {
		names, err := listing.Readdirnames(1024)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := regroupEntry(folder, name, gid); err != nil && !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ESTALE) {
				return err
			}
		}
	}
}

func regroupEntry(folder *os.File, name string, gid uint32) error {
	var fd int
	shown := path.Join(folder.Name(), name)
	err := retry(func() (err error) {
		fd, err = unix.Openat(int(folder.Fd()), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return syscallError("open", shown, err)
	}
	entry := os.NewFile(uintptr(fd), shown)
	defer entry.Close()
	return regroup(entry, gid)
}

func statOf(f *os.File) (*syscall.Stat_t, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return info.Sys().(*syscall.Stat_t), nil
}

// procPath leads to the very inode that is open, for the calls that take no such descriptor.
func procPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }
