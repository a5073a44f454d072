package sim

import (
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pfs/pfs/internal/machine/disk"
)

// A drive is a disk as one process sees it, with the faults that last for a while.
type drive struct {
	disk.Disk

	mu     sync.Mutex
	faults diskFaults
	thawed sync.Cond
	// trap is called before the change that trapIn counts down to.
	trap   func()
	trapIn int
	// trapAfter, if it is set, keeps trapIn from counting until a file that it matches is written.
	trapAfter func(name string) bool
	// onMap is shown each cluster map that an I/O server is about to follow.
	onMap func(encoded []byte)
}

type diskFaults struct {
	space           disk.Space
	frozen, dropped bool
	// unreadable is the file whose reads fail.
	unreadable string
}

func newDrive(d disk.Disk, onMap func([]byte)) *drive {
	v := &drive{Disk: d, onMap: onMap}
	v.thawed.L = &v.mu
	return v
}

func (d *drive) set(faults diskFaults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	faults.dropped = faults.dropped || d.faults.dropped
	d.faults = faults
	d.thawed.Broadcast()
}

func (d *drive) setTrap(changes int, trap func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trapIn, d.trap, d.trapAfter = changes, trap, nil
}

func (d *drive) setTrapOn(matches func(name string) bool, later int, trap func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trapIn, d.trap, d.trapAfter = later+1, trap, matches
}

func (d *drive) noteWrite(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.trapAfter != nil && d.trapAfter(name) {
		d.trapAfter = nil
	}
}

// look runs a call that changes nothing. file is the one whose content it reads, if any.
func (d *drive) look(file string, do func() error) error {
	d.mu.Lock()
	failed := d.faults.dropped || file != "" && file == d.faults.unreadable
	d.mu.Unlock()
	if failed {
		return syscall.EIO
	}
	return do()
}

func (d *drive) change(do func() error) error {
	d.mu.Lock()
	for d.faults.frozen {
		d.thawed.Wait()
	}
	if d.trapAfter == nil {
		d.trapIn--
	}
	trap, due := d.trap, d.trapIn == 0
	d.mu.Unlock()
	if due {
		trap()
	}
	return d.look("", do)
}

func (d *drive) Open(name string) (f disk.File, err error) {
	err = d.look("", func() error { f, err = d.Disk.Open(name); return err })
	return driveFile{f, d, name}, err
}

func (d *drive) Create(name string) (f disk.File, err error) {
	err = d.change(func() error { f, err = d.Disk.Create(name); return err })
	return driveFile{f, d, name}, err
}

func (d *drive) List(name string) (names []string, err error) {
	err = d.look("", func() error { names, err = d.Disk.List(name); return err })
	return names, err
}

func (d *drive) Replace(name string, content []byte) error {
	if name == "map" {
		d.onMap(content)
	}
	return d.change(func() error { return d.Disk.Replace(name, content) })
}

func (d *drive) Rename(from, to string) error {
	return d.change(func() error { return d.Disk.Rename(from, to) })
}

func (d *drive) Remove(name string) error {
	return d.change(func() error { return d.Disk.Remove(name) })
}

func (d *drive) Mkdir(name string) error {
	return d.change(func() error { return d.Disk.Mkdir(name) })
}

func (d *drive) SyncDir(name string) error {
	return d.change(func() error { return d.Disk.SyncDir(name) })
}

func (d *drive) SyncAll() error { return d.change(d.Disk.SyncAll) }

func (d *drive) Space() (disk.Space, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.faults.space, nil
}

// PebbleFS is how the metadata server's store uses a simulated disk.
func (d *drive) PebbleFS() vfs.FS { return pebbleFS{vfs.NewMem(), d} }

type driveFile struct {
	disk.File
	drive *drive
	name  string
}

func (f driveFile) ReadAt(p []byte, off int64) error {
	return f.drive.look(f.name, func() error { return f.File.ReadAt(p, off) })
}

func (f driveFile) WriteAt(p []byte, off int64) error {
	f.drive.noteWrite(f.name)
	return f.drive.change(func() error { return f.File.WriteAt(p, off) })
}

func (f driveFile) WriteSync(p []byte, off int64) error {
	return f.drive.change(func() error { return f.File.WriteSync(p, off) })
}

func (f driveFile) Truncate(size int64) error {
	return f.drive.change(func() error { return f.File.Truncate(size) })
}

func (f driveFile) Punch(off, n int64) error {
	return f.drive.change(func() error { return f.File.Punch(off, n) })
}

func (f driveFile) Reserve(off, n int64) error {
	return f.drive.change(func() error { return f.File.Reserve(off, n) })
}

func (f driveFile) Sync() error { return f.drive.change(f.File.Sync) }
