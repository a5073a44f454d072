package copier

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Local is this machine's files.
var Local FS = local{}

type local struct{}

func (local) Stat(_ context.Context, name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (local) Lstat(_ context.Context, name string) (fs.FileInfo, error)     { return os.Lstat(name) }
func (local) ReadDir(_ context.Context, name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (local) Readlink(_ context.Context, name string) (string, error)       { return os.Readlink(name) }
func (local) Mkdir(_ context.Context, name string, m fs.FileMode) error     { return os.Mkdir(name, m) }
func (local) Symlink(_ context.Context, target, name string) error          { return os.Symlink(target, name) }
func (local) Rename(_ context.Context, from, to string) error               { return os.Rename(from, to) }
func (local) Remove(_ context.Context, name string) error                   { return os.Remove(name) }
func (local) Chmod(_ context.Context, name string, m fs.FileMode) error     { return os.Chmod(name, m) }
func (local) Lchown(_ context.Context, name string, uid, gid int) error {
	return os.Lchown(name, uid, gid)
}

var specialTypes = map[fs.FileMode]uint32{
	fs.ModeNamedPipe: unix.S_IFIFO, fs.ModeSocket: unix.S_IFSOCK,
	fs.ModeDevice: unix.S_IFBLK, fs.ModeDevice | fs.ModeCharDevice: unix.S_IFCHR,
}

func (local) Mknod(_ context.Context, name string, mode fs.FileMode, dev uint64) error {
	return unix.Mknod(name, specialTypes[mode.Type()]|uint32(mode.Perm()), int(dev))
}

func (local) Lchtimes(_ context.Context, name string, atime, mtime time.Time) error {
	return setTimes(name, atime, mtime, unix.AT_SYMLINK_NOFOLLOW)
}

func setTimes(name string, atime, mtime time.Time, flags int) error {
	accessed, errA := unix.TimeToTimespec(atime)
	modified, errM := unix.TimeToTimespec(mtime)
	if err := cmp.Or(errA, errM); err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{accessed, modified}, flags)
}

func (local) open(ctx context.Context, name string) (reader, error) {
	return openLocal(ctx, name, os.O_RDONLY)
}

func (local) mayWrite(_ context.Context, name string) error { return unix.Access(name, unix.W_OK) }

// A localFile that is a pipe stops waiting for its other end when a context ends.
type localFile struct {
	*os.File
	forget func() bool
}

func openLocal(ctx context.Context, name string, flag int) (localFile, error) {
	type opened struct {
		*os.File
		err error
	}
	result := make(chan opened)
	// Nothing can interrupt the open of a pipe, so this may last until the process ends.
	go func() {
		f, err := os.OpenFile(name, flag, 0)
		select {
		case result <- opened{f, err}:
		case <-ctx.Done():
			f.Close()
		}
	}()
	select {
	case f := <-result:
		if f.err != nil {
			return localFile{}, f.err
		}
		return localFile{f.File, context.AfterFunc(ctx, func() { _ = f.SetDeadline(time.Now()) })}, nil
	case <-ctx.Done():
		return localFile{}, ctx.Err()
	}
}

// openSink shares the position of a standard output that is a file. Anything else
// is opened anew, so that its writes can be interrupted, unless this user can't.
func openSink(ctx context.Context, p Path) (localFile, error) {
	if !p.isStdout() {
		return openLocal(ctx, p.Name, os.O_WRONLY)
	}
	if info, err := p.stat(ctx); err == nil && isSpecial(info) {
		if f, err := openLocal(ctx, p.Name, os.O_WRONLY); err == nil {
			return f, nil
		}
	}
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return localFile{}, err
	}
	return localFile{os.NewFile(uintptr(fd), p.Name), func() bool { return false }}, nil
}

func (f localFile) Close() error {
	f.forget()
	return f.File.Close()
}

func (local) settle(_ context.Context, folder string, change func() error) error {
	f, err := os.Open(folder)
	if errors.Is(err, fs.ErrPermission) {
		defer unix.Sync() // the only way for a folder that takes files but can't be read
		return change()
	} else if err != nil {
		return err
	}
	defer f.Close()
	failure := change()
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) { // some network filesystems have no need
		return cmp.Or(err, failure)
	}
	return failure
}
