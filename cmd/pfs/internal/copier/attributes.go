package copier

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// An inode is an open file, or a path.
type inode interface {
	Stat() (fs.FileInfo, error)
	Chown(uid, gid int) error
	Chmod(fs.FileMode) error
	Chtimes(atime, mtime time.Time) error
}

// named is the inode at a path, which may be a symbolic link.
type named struct {
	ctx context.Context
	Path
}

func (n named) Stat() (fs.FileInfo, error)   { return n.lstat(n.ctx) }
func (n named) Chown(uid, gid int) error     { return n.FS.Lchown(n.ctx, n.Name, uid, gid) }
func (n named) Chmod(mode fs.FileMode) error { return n.FS.Chmod(n.ctx, n.Name, mode) }
func (n named) Chtimes(a, m time.Time) error { return n.FS.Lchtimes(n.ctx, n.Name, a, m) }

// keepAttributes gives a copy the mode and times of its source, and for root the owner.
func keepAttributes(to inode, source fs.FileInfo) error {
	return errors.Join(keepRights(to, source), to.Chtimes(accessTime(source), source.ModTime()))
}

func keepRights(to inode, source fs.FileInfo) error {
	sameOwner, err := keepOwner(to, statOf(source))
	if err != nil {
		return err
	}
	mode := source.Mode()
	if !sameOwner && !mode.IsDir() {
		// The bits would now run the program with the rights of another owner.
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	if mode.Type() == fs.ModeSymlink {
		return nil
	}
	return to.Chmod(mode)
}

func keepOwner(to inode, want *syscall.Stat_t) (same bool, err error) {
	info, err := to.Stat()
	if err != nil {
		return false, err
	}
	if same = statOf(info).Uid == want.Uid && statOf(info).Gid == want.Gid; same || os.Geteuid() != 0 {
		return same, nil
	}
	err = to.Chown(int(want.Uid), int(want.Gid))
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EINVAL) {
		return false, nil // root has a user's key, or is not root over there
	}
	return err == nil, err
}
