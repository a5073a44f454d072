package store

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/disk"
)

// Stalled returns for how long the disk has made no progress with its writes, as on a frozen
// filesystem, or with its reads. It never waits for the disk, and must be called regularly.
func (s *Store) Stalled() time.Duration { return max(s.disk.stalled(), s.disk.reads.stalled()) }

// readWatch finds reads that hang. Others go on being served from the kernel's cache, so
// only the end of a read that has had to wait counts as progress.
//
// Reads are counted in two batches. New ones join the current batch, and once the other is
// empty the two change places. That costs a read neither a lock nor a look at the clock.
type readWatch struct {
	current atomic.Uint32
	batches [2]atomic.Int64

	mu sync.Mutex
	// waiting is the size that the older batch has had since that time.
	waiting int64
	since   time.Time
}

// begin returns the counter to decrease when the read has ended.
func (w *readWatch) begin() *atomic.Int64 {
	batch := &w.batches[w.current.Load()%2]
	batch.Add(1)
	return batch
}

func (w *readWatch) stalled() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.batches[(w.current.Load()+1)%2].Load() == 0 {
		w.current.Add(1)
		w.waiting = 0
	}
	if waiting := w.batches[(w.current.Load()+1)%2].Load(); waiting == 0 || waiting != w.waiting {
		w.waiting, w.since = waiting, time.Now()
		return 0
	}
	return time.Since(w.since)
}

// watchedDisk notes when the calls that change or sync a disk make progress.
type watchedDisk struct {
	disk.Disk
	start time.Time
	calls atomic.Int64
	// progress is when a call last ended or found the disk idle, counted from start.
	progress atomic.Int64
	reads    readWatch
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

func (d *watchedDisk) Open(name string) (disk.File, error) {
	defer d.reads.begin().Add(-1)
	return d.watch(d.Disk.Open(name))
}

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
