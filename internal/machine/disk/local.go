package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Local is a Disk in a folder of a local filesystem. It reaches every file through
// the folder's descriptor, so it keeps to that folder when the path is unmounted,
// renamed or mounted over.
type Local struct {
	// root is never opened anew, because syncfs reports only the write errors that
	// came after its descriptor was opened.
	root *os.File
}

// OpenLocal opens an existing folder.
func OpenLocal(dir string) (*Local, error) {
	root, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Local{root}, nil
}

// Close leaves the files that are open usable.
func (d *Local) Close() error { return d.root.Close() }

// Root returns the open folder, which stays d's to close.
func (d *Local) Root() *os.File { return d.root }

// PinnedPath returns a path that means the open folder until d is closed, for
// libraries that take only paths.
func (d *Local) PinnedPath() string { return fmt.Sprintf("/proc/self/fd/%d", d.root.Fd()) }

func (d *Local) Open(name string) (File, error) { return d.open(name, 0) }

func (d *Local) Create(name string) (File, error) { return d.open(name, unix.O_CREAT|unix.O_TRUNC) }

func (d *Local) open(name string, flags int) (File, error) {
	f, err := d.openAt(name, flags|unix.O_RDWR)
	if err != nil {
		return nil, err
	}
	return localFile{f}, nil
}

// openAt avoids os.OpenFile, which spends several system calls on learning that a
// regular file can't be polled.
func (d *Local) openAt(name string, flags int) (*os.File, error) {
	var fd int
	err := control(d.root, "open", name, func(root int) (err error) {
		fd, err = unix.Openat(root, path.Clean(name), flags|unix.O_CLOEXEC, 0o600)
		return err
	})
	if err != nil {
		return nil, d.explain(err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// explain says so if a new file was refused for want of inodes, which has no errno of its own.
func (d *Local) explain(err error) error {
	if !errors.Is(err, unix.ENOSPC) {
		return err
	}
	if space, _ := d.Space(); space.Inodes > 0 && space.FreeInodes == 0 && space.Available > 0 {
		return fmt.Errorf("the disk is out of inodes: %w", err)
	}
	return err
}

func (d *Local) Replace(name string, content []byte) error {
	temporary := path.Join(path.Dir(name), "."+path.Base(name)+rand.Text())
	f, err := d.openAt(temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = d.Rename(temporary, name)
	}
	if err != nil {
		_ = d.Remove(temporary) // it only takes up room
		return err
	}
	return d.SyncDir(path.Dir(name))
}

func (d *Local) Remove(name string) error {
	return control(d.root, "remove", name, func(root int) error { return unix.Unlinkat(root, name, 0) })
}

func (d *Local) Rename(old, new string) error {
	return control(d.root, "rename", old, func(root int) error { return unix.Renameat(root, old, root, new) })
}

func (d *Local) Mkdir(name string) error {
	err := control(d.root, "mkdir", name, func(root int) error { return unix.Mkdirat(root, name, 0o700) })
	if !errors.Is(err, fs.ErrExist) {
		return d.explain(err)
	}
	return nil
}

func (d *Local) List(name string) ([]string, error) {
	dir, err := d.openAt(name, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// Scan is List for a folder whose names may not fit in memory.
func (d *Local) Scan(name string, visit func(name string)) error {
	dir, err := d.openAt(name, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(4096)
		for _, name := range names {
			visit(name)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (d *Local) SyncDir(name string) error {
	dir, err := d.openAt(name, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d *Local) SyncAll() error {
	if err := control(d.root, "syncfs", d.root.Name(), unix.Syncfs); err != nil {
		return err
	}
	// Without a journal, ext4 writes the last metadata of a syncfs after it has
	// flushed the drive's cache.
	return d.root.Sync()
}

type localFile struct{ *os.File }

func (f localFile) ReadAt(p []byte, off int64) error {
	n, err := f.File.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		clear(p[n:])
		return nil
	}
	return err
}

func (f localFile) WriteAt(p []byte, off int64) error {
	_, err := f.File.WriteAt(p, off)
	return err
}

func (f localFile) WriteSync(p []byte, off int64) error {
	return f.control("write", func(fd int) error {
		for len(p) > 0 {
			n, err := unix.Pwritev2(fd, [][]byte{p}, off, unix.RWF_DSYNC)
			if err != nil {
				return err
			}
			p, off = p[n:], off+int64(n)
		}
		return nil
	})
}

func (f localFile) Punch(off, n int64) error {
	return f.control("punch", func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE, off, n)
	})
}

func (f localFile) Reserve(off, n int64) error {
	_, used, err := f.Stat()
	if err != nil {
		return err
	}
	return f.control("reserve", func(fd int) error {
		// A hopeless fallocate fills the disk before it fails, and so fails
		// other writers too.
		var st unix.Statfs_t
		if err := unix.Fstatfs(fd, &st); err != nil {
			return err
		}
		if st.Blocks > 0 && (n-used)/int64(st.Bsize) > int64(st.Bavail) { //nolint:unconvert // Bsize is narrower on some processors.
			return unix.ENOSPC
		}
		return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, off, n)
	})
}

func (f localFile) NextData(off int64) (int64, error) {
	at, err := f.Seek(off, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return math.MaxInt64, nil
	}
	return at, err
}

func (f localFile) NextHole(off int64) (int64, error) {
	at, err := f.Seek(off, unix.SEEK_HOLE)
	if errors.Is(err, unix.ENXIO) {
		return off, nil
	}
	return at, err
}

func (f localFile) Stat() (size, used int64, err error) {
	var st unix.Stat_t
	err = f.control("stat", func(fd int) error { return unix.Fstat(fd, &st) })
	return st.Size, st.Blocks * 512, err
}

func (f localFile) Writeback(off, n int64) {
	// Without a flag that waits, the call leaves write errors for Sync to report.
	_ = f.control("writeback", func(fd int) error { return unix.SyncFileRange(fd, off, n, unix.SYNC_FILE_RANGE_WRITE) })
}

func (f localFile) Sync() error { return f.control("sync", unix.Fdatasync) }

func (f localFile) control(op string, call func(fd int) error) error {
	return control(f.File, op, f.Name(), call)
}

// control makes a system call on f's descriptor, which stays open meanwhile.
func control(f *os.File, op, name string, call func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		for err = call(int(fd)); errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
	})
	if closed != nil {
		err = closed
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}
