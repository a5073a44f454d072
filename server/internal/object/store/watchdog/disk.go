// Package watchdog tells when a disk hangs, and which errors mean that it has failed.
package watchdog

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/machine/disk"
)

// A Disk notes when the calls to another make progress. It is safe for concurrent use, and
// adds no lock to any call.
type Disk struct {
	disk.Disk
	start time.Time
	// calls counts those under way that change or sync the disk.
	calls atomic.Int64
	// progress is when a call last ended or found the disk idle, counted from start.
	progress atomic.Int64
	reads    readWatch
}

// Watch returns d, watched.
func Watch(d disk.Disk) *Disk { return &Disk{Disk: d, start: time.Now()} }

// Stalled returns for how long the disk has made no progress with its writes, as on a frozen
// filesystem, or with its reads. It never waits for the disk, and must be called regularly.
func (d *Disk) Stalled() time.Duration { return max(d.writesStalled(), d.reads.stalled()) }

func (d *Disk) writesStalled() time.Duration {
	if d.calls.Load() == 0 {
		return 0
	}
	return time.Since(d.start) - time.Duration(d.progress.Load())
}

func (d *Disk) begin() *Disk {
	if d.calls.Load() == 0 {
		d.progress.Store(int64(time.Since(d.start)))
	}
	d.calls.Add(1)
	return d
}

func (d *Disk) end() {
	d.progress.Store(int64(time.Since(d.start)))
	d.calls.Add(-1)
}

func (d *Disk) watch(f disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	if conn, ok := f.(syscall.Conn); ok {
		return watchedConn{watchedFile{f, d}, conn}, nil
	}
	return watchedFile{f, d}, nil
}

func (d *Disk) Open(name string) (disk.File, error) {
	defer d.reads.begin().Add(-1)
	return d.watch(d.Disk.Open(name))
}

func (d *Disk) Create(name string) (disk.File, error) {
	defer d.begin().end()
	return d.watch(d.Disk.Create(name))
}

func (d *Disk) Replace(name string, content []byte) error {
	defer d.begin().end()
	return d.Disk.Replace(name, content)
}

func (d *Disk) Remove(name string) error {
	defer d.begin().end()
	return d.Disk.Remove(name)
}

func (d *Disk) Rename(from, to string) error {
	defer d.begin().end()
	return d.Disk.Rename(from, to)
}

func (d *Disk) Mkdir(name string) error {
	defer d.begin().end()
	return d.Disk.Mkdir(name)
}

func (d *Disk) SyncDir(name string) error {
	defer d.begin().end()
	return d.Disk.SyncDir(name)
}

func (d *Disk) SyncAll() error {
	defer d.begin().end()
	return d.Disk.SyncAll()
}

type watchedFile struct {
	disk.File
	disk *Disk
}

// watchedConn keeps the descriptor that a zero-copy read needs within reach.
type watchedConn struct {
	watchedFile
	syscall.Conn
}

func (f watchedFile) ReadAt(p []byte, off int64) error {
	defer f.disk.reads.begin().Add(-1)
	return f.File.ReadAt(p, off)
}

func (f watchedFile) NextData(off int64) (int64, error) {
	defer f.disk.reads.begin().Add(-1)
	return f.File.NextData(off)
}

func (f watchedFile) NextHole(off int64) (int64, error) {
	defer f.disk.reads.begin().Add(-1)
	return f.File.NextHole(off)
}

func (f watchedFile) NextAllocated(off, end int64) (from, to int64, err error) {
	defer f.disk.reads.begin().Add(-1)
	return f.File.NextAllocated(off, end)
}

func (f watchedFile) Stat() (size, used int64, err error) {
	defer f.disk.reads.begin().Add(-1)
	return f.File.Stat()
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
