package store

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/disk"
)

// Stalled returns for how long a call that changes or syncs the disk has been in
// progress while no such call has completed, as on a frozen filesystem. It never waits.
func (s *Store) Stalled() time.Duration { return s.disk.stalled() }

// watchedDisk notes when the calls that change or sync a disk make progress.
type watchedDisk struct {
	disk.Disk
	start time.Time
	calls atomic.Int64
	// progress is when a call last ended or found the disk idle, counted from start.
	progress atomic.Int64
}

func (d *watchedDisk) stalled() time.Duration {
	if d.calls.Load() == 0 {
		return 0
	}
	return time.Since(d.start) - time.Duration(d.progress.Load())
}

func (d *watchedDisk) begin() *watchedDisk {
	if d.calls.Load() == 0 {
		d.progress.Store(int64(time.Since(d.start)))
	}
	d.calls.Add(1)
	return d
}

func (d *watchedDisk) end() {
	d.progress.Store(int64(time.Since(d.start)))
	d.calls.Add(-1)
}

func (d *watchedDisk) watch(f disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	if conn, ok := f.(syscall.Conn); ok {
		return watchedConn{watchedFile{f, d}, conn}, nil
	}
	return watchedFile{f, d}, nil
}

func (d *watchedDisk) Open(name string) (disk.File, error) { return d.watch(d.Disk.Open(name)) }

func (d *watchedDisk) Create(name string) (disk.File, error) {
	defer d.begin().end()
	return d.watch(d.Disk.Create(name))
}

func (d *watchedDisk) Replace(name string, content []byte) error {
	defer d.begin().end()
	return d.Disk.Replace(name, content)
}

func (d *watchedDisk) Remove(name string) error {
	defer d.begin().end()
	return d.Disk.Remove(name)
}

func (d *watchedDisk) Rename(from, to string) error {
	defer d.begin().end()
	return d.Disk.Rename(from, to)
}

func (d *watchedDisk) Mkdir(name string) error {
	defer d.begin().end()
	return d.Disk.Mkdir(name)
}

func (d *watchedDisk) SyncDir(name string) error {
	defer d.begin().end()
	return d.Disk.SyncDir(name)
}

func (d *watchedDisk) SyncAll() error {
	defer d.begin().end()
	return d.Disk.SyncAll()
}

type watchedFile struct {
	disk.File
	disk *watchedDisk
}

// watchedConn keeps the descriptor that a loan needs within reach.
type watchedConn struct {
	watchedFile
	syscall.Conn
}

func (f watchedFile) WriteAt(p []byte, off int64) error {
	defer f.disk.begin().end()
	return f.File.WriteAt(p, off)
}

func (f watchedFile) WriteSync(p []byte, off int64) error {
	defer f.disk.begin().end()
	return f.File.WriteSync(p, off)
}

func (f watchedFile) Truncate(size int64) error {
	defer f.disk.begin().end()
	return f.File.Truncate(size)
}

func (f watchedFile) Punch(off, n int64) error {
	defer f.disk.begin().end()
	return f.File.Punch(off, n)
}

func (f watchedFile) Reserve(off, n int64) error {
	defer f.disk.begin().end()
	return f.File.Reserve(off, n)
}

func (f watchedFile) Sync() error {
	defer f.disk.begin().end()
	return f.File.Sync()
}
