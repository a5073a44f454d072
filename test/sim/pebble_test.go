package sim

import (
	"errors"
	"io"
	"os"
	"path"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pfs/pfs/internal/machine/disk"
)

// pebbleFS puts Pebble on a disk, so that the metadata is copied and loses power as
// objects do. The embedded FS stays empty, and serves only to handle paths.
type pebbleFS struct {
	vfs.FS
	disk disk.Disk
}

func (p pebbleFS) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := p.disk.Create(name)
	if err != nil {
		return nil, err
	}
	return &pebbleFile{file: f, sync: f.Sync}, nil
}

func (p pebbleFS) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	f, err := p.disk.Open(name)
	if err != nil {
		return nil, err
	}
	return &pebbleFile{file: f, sync: f.Sync}, nil
}

func (p pebbleFS) OpenDir(name string) (vfs.File, error) {
	return &pebbleFile{sync: func() error { return p.disk.SyncDir(path.Clean(name)) }}, nil
}

func (p pebbleFS) ReuseForWrite(from, to string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := p.disk.Rename(from, to); err != nil {
		return nil, err
	}
	return p.Open(to)
}

func (p pebbleFS) Stat(name string) (vfs.FileInfo, error) {
	if path.Clean(name) == "." {
		return pebbleInfo{}, nil
	}
	f, err := p.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

func (p pebbleFS) Remove(name string) error                  { return p.disk.Remove(name) }
func (p pebbleFS) Rename(from, to string) error              { return p.disk.Rename(from, to) }
func (p pebbleFS) MkdirAll(name string, _ os.FileMode) error { return p.disk.Mkdir(name) }
func (p pebbleFS) List(name string) ([]string, error)        { return p.disk.List(name) }
func (p pebbleFS) Lock(string) (io.Closer, error)            { return io.NopCloser(nil), nil }

type pebbleFile struct {
	file disk.File // nil for a folder
	sync func() error
	at   int64
}

func (f *pebbleFile) ReadAt(p []byte, off int64) (int, error) {
	size, _, err := f.file.Stat()
	n := max(0, min(int64(len(p)), size-off))
	if err = errors.Join(err, f.file.ReadAt(p[:n], off)); err == nil && int(n) < len(p) {
		err = io.EOF
	}
	return int(n), err
}

func (f *pebbleFile) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.at)
	if f.at += int64(n); n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *pebbleFile) WriteAt(p []byte, off int64) (int, error) { return len(p), f.file.WriteAt(p, off) }

func (f *pebbleFile) Write(p []byte) (int, error) {
	f.at += int64(len(p))
	return f.WriteAt(p, f.at-int64(len(p)))
}

func (f *pebbleFile) Stat() (vfs.FileInfo, error) {
	if f.file == nil {
		return pebbleInfo{}, nil
	}
	size, _, err := f.file.Stat()
	return pebbleInfo{size: size}, err
}

func (f *pebbleFile) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

func (f *pebbleFile) Sync() error                  { return f.sync() }
func (f *pebbleFile) SyncData() error              { return f.sync() }
func (f *pebbleFile) SyncTo(int64) (bool, error)   { return false, nil }
func (f *pebbleFile) Preallocate(_, _ int64) error { return nil }
func (f *pebbleFile) Prefetch(_, _ int64) error    { return nil }
func (f *pebbleFile) Fd() uintptr                  { return vfs.InvalidFd }

// pebbleInfo has what Pebble asks of a file.
type pebbleInfo struct {
	vfs.FileInfo
	size int64
}

func (i pebbleInfo) Size() int64            { return i.size }
func (i pebbleInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
