package client

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/wire"
)

// ErrNotMounted means that a path is not inside a pfs mount.
var ErrNotMounted = errors.New("not inside a pfs mount")

// Resolve converts a path of this machine that leads into a pfs mount. It returns
// the cluster's address, for [Dial], and the path within the cluster. It follows
// symbolic links and bind mounts, and the last names of the path need not exist.
//
// For any other path the error matches [ErrNotMounted].
func Resolve(local string) (addr, name string, err error) {
	addr, name, err = resolve(local)
	return addr, name, pathError("resolve", local, err)
}

func resolve(local string) (addr, name string, err error) {
	fd, missing, err := openExisting(local)
	if err != nil {
		return "", "", err
	}
	defer unix.Close(fd)
	// The kernel knows which mount the path led to, however mounts cover each other.
	id, err := procNumber("/proc/self/fdinfo/"+strconv.Itoa(fd), "mnt_id", 10)
	if err != nil {
		return "", "", err
	}
	existing, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	if err != nil {
		return "", "", err
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return int64(m.ID) != id, int64(m.ID) == id
	})
	if err != nil {
		return "", "", err
	}
	if len(mounts) == 0 {
		return "", "", ErrNotMounted
	}
	return inCluster(mounts[0], path.Join(existing, missing))
}

// inCluster converts a clean, absolute path that leads into the mount m.
func inCluster(m *mountinfo.Info, local string) (addr, name string, err error) {
	below, ok := strings.CutPrefix(local+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/")
	if !ok || m.FSType != wire.MountType {
		return "", "", ErrNotMounted
	}
	addr, folder, _ := strings.Cut(m.Source, ":/")
	return addr, path.Join("/", folder, m.Root, below), nil
}

// openExisting opens the longest part of a path that exists, and returns the
// rest. It never cleans the path: ".." after a symbolic link is the kernel's to follow.
func openExisting(local string) (fd int, missing string, err error) {
	if local == "" {
		return 0, "", syscall.ENOENT
	}
	for links := 0; links <= paths.MaxLinks; {
		if fd, err = unix.Open(local, unix.O_PATH|unix.O_CLOEXEC, 0); errors.Is(err, syscall.EINTR) {
			continue
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fd, missing, err
		}
		dir, last := path.Split(strings.TrimRight(local, "/"))
		switch target, linkErr := os.Readlink(dir + last); {
		case linkErr == nil && path.IsAbs(target):
			local, links = target, links+1
		case linkErr == nil:
			local, links = dir+target, links+1
		case last == ".." || dir+last == ".":
			return 0, "", err
		default:
			local, missing = dir, path.Join(last, missing)
			if dir == "" {
				local = "."
			}
		}
	}
	return 0, "", syscall.ELOOP
}
