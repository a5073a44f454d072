// Package extract copies what a backup of the metadata holds into a local folder.
//
// Everything is made by one name in the descriptor of a folder that was itself just
// made, and only if that name is free. So no link, whether of the backup or already
// there, leads outside, and nothing is replaced.
package extract

import (
	"context"
	"errors"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

// These are reasons to leave a name out that are nobody's fault.
var (
	ErrNoData  = errors.New("left out, since its data is on the I/O servers and not in the backup")
	ErrSpecial = errors.New("left out, since it is a device, pipe or socket")
)

var errExists = errors.New("left out, since the folder has that name already")

// Counts is what has been made.
type Counts struct{ Files, Links, Folders int64 }

// Into copies top into a folder, which is made if it is missing. Of the root it copies
// the entries. It tells skip of each name that it leaves out, and goes on.
func Into(ctx context.Context, folder string, tree *backup.Tree, top backup.Node, skip func(n backup.Node, why error)) (Counts, error) {
	// The folder is private, since whoever could not search those above PATH could read what is below.
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return Counts{}, err
	}
	dir, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Counts{}, err
	}
	defer unix.Close(dir)
	x := &extraction{ctx: ctx, tree: tree, skip: skip}
	if top.Path == "/" {
		err = x.entries(dir, top)
	} else {
		err = x.node(dir, top)
	}
	if err == nil {
		err = unix.Syncfs(dir)
	}
	return x.made, err
}

type extraction struct {
	ctx  context.Context
	tree *backup.Tree
	skip func(backup.Node, error)
	made Counts
}

func (x *extraction) entries(dir int, n backup.Node) error {
	return x.tree.List(n, func(child backup.Node) error { return x.node(dir, child) })
}

// node returns only the errors that would come again for every other name.
func (x *extraction) node(dir int, n backup.Node) error {
	var failure, err error
	switch name := path.Base(n.Path); {
	case n.Damage != nil:
		failure = n.Damage
	case !n.HasData():
		failure = ErrNoData
	case n.Inode.IsDir():
		failure, err = x.folder(dir, name, n)
	case n.Inode.IsRegular():
		var data []byte
		if data, err = x.tree.Data(n); err == nil {
			failure = x.file(dir, name, n.Inode, data)
		}
	case n.Inode.Type() == syscall.S_IFLNK:
		failure = x.link(dir, name, n.Inode)
	default:
		failure = ErrSpecial
	}
	switch {
	case errors.Is(failure, syscall.ENOSPC), errors.Is(failure, syscall.EDQUOT), errors.Is(failure, syscall.EROFS):
		return failure
	case errors.Is(failure, syscall.EEXIST):
		x.skip(n, errExists)
	case failure != nil:
		x.skip(n, paths.Cause(failure))
	}
	if err != nil {
		return err
	}
	return context.Cause(x.ctx)
}

// folder gives the folder its own mode and times last, since filling it needs the one and changes the other.
func (x *extraction) folder(parent int, name string, n backup.Node) (failure, err error) {
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		return err, nil
	}
	dir, failure := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if failure != nil {
		return failure, nil
	}
	defer unix.Close(dir)
	x.made.Folders++
	if err := x.entries(dir, n); err != nil {
		return nil, err
	}
	return errors.Join(setAccess(dir, n.Inode), setTimes(parent, name, n.Inode)), nil
}

func (x *extraction) file(dir int, name string, n *wire.Inode, data []byte) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	if _, err = f.Write(data); err == nil && n.Size > int64(len(data)) {
		err = f.Truncate(n.Size)
	}
	if err != nil {
		// A part must not pass for the whole.
		return errors.Join(paths.Cause(err), f.Close(), unix.Unlinkat(dir, name, 0))
	}
	x.made.Files++
	return errors.Join(setAccess(fd, n), f.Close(), setTimes(dir, name, n))
}

func (x *extraction) link(dir int, name string, n *wire.Inode) error {
	if err := unix.Symlinkat(string(n.Target), dir, name); err != nil {
		return err
	}
	x.made.Links++
	_ = unix.Fchownat(dir, name, int(n.Uid), int(n.Gid), unix.AT_SYMLINK_NOFOLLOW) // only root may
	return setTimes(dir, name, n)
}

// setAccess gives the owner where that is allowed, and the mode. A file that keeps
// another owner than it had must not run as that one.
func setAccess(fd int, n *wire.Inode) error {
	const unchanged = 1<<32 - 1
	mode := n.Mode & 0o7777
	if (unix.Fchown(fd, int(n.Uid), int(n.Gid)) != nil || n.Uid == unchanged || n.Gid == unchanged) && !n.IsDir() {
		mode &^= syscall.S_ISUID | syscall.S_ISGID
	}
	return unix.Fchmod(fd, mode)
}

func setTimes(dir int, name string, n *wire.Inode) error {
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{unix.NsecToTimespec(n.Atime), unix.NsecToTimespec(n.Mtime)}, unix.AT_SYMLINK_NOFOLLOW)
}
