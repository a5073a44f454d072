package volume

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/allocation"
)

// objectFile is a file of an object. A read that the disk fails is damage to that
// object alone, even in the middle of a change.
type objectFile struct {
	disk.File
	volume *Volume
	key    format.Key
}

// OpenFile opens one of an object's files.
func (v *Volume) OpenFile(k format.Key, suffix string) (disk.File, error) {
	f, err := v.disk.Open(k.File() + suffix)
	if err != nil {
		return nil, v.afterRead(k, 0, err)
	}
	return v.wrap(f, k, suffix), nil
}

// CreateFile makes or empties one of an object's files.
func (v *Volume) CreateFile(k format.Key, suffix string) (disk.File, error) {
	f, err := v.disk.Create(k.File() + suffix)
	if err != nil {
		return nil, err
	}
	return v.wrap(f, k, suffix), nil
}

func (v *Volume) wrap(f disk.File, k format.Key, suffix string) disk.File {
	if conn, real := f.(syscall.Conn); real && suffix == "" {
		f = cachedFile{f, conn}
	}
	// A sums file is small, and has disk reserved past its end on purpose.
	if v.speculates && suffix == "" {
		f = allocation.Exact{File: f, Disk: v.disk}
	}
	return &objectFile{f, v, k}
}

// Trim frees the disk that the filesystem has guessed that an object's data file will grow into.
func Trim(data disk.File) error {
	if own, ok := data.(*objectFile); ok {
		if exact, ok := own.File.(allocation.Exact); ok {
			return exact.Trim()
		}
	}
	return nil
}

// RemoveFiles removes an object's files. It starts with the sums file, without which the object does not exist.
func (v *Volume) RemoveFiles(k format.Key) error {
	name := k.File()
	for _, suffix := range format.Suffixes {
		if err := IgnoreMissing(v.disk.Remove(name + suffix)); err != nil {
			return err
		}
	}
	return nil
}

// Descriptor returns the descriptor of an object's file, if that is on a real disk.
func Descriptor(f disk.File) (syscall.Conn, bool) {
	if own, ok := f.(*objectFile); ok {
		f = own.File
	}
	if exact, ok := f.(allocation.Exact); ok {
		f = exact.File
	}
	conn, ok := f.(syscall.Conn)
	return conn, ok
}

func (f *objectFile) ReadAt(p []byte, off int64) error {
	return f.volume.afterRead(f.key, off, f.File.ReadAt(p, off))
}

func (f *objectFile) NextData(off int64) (int64, error) {
	at, err := f.File.NextData(off)
	return at, f.volume.afterRead(f.key, off, err)
}

func (f *objectFile) NextHole(off int64) (int64, error) {
	at, err := f.File.NextHole(off)
	return at, f.volume.afterRead(f.key, off, err)
}

func (f *objectFile) NextAllocated(off, end int64) (from, to int64, err error) {
	from, to, err = f.File.NextAllocated(off, end)
	return from, to, f.volume.afterRead(f.key, off, err)
}

func (f *objectFile) Stat() (size, used int64, err error) {
	size, used, err = f.File.Stat()
	return size, used, f.volume.afterRead(f.key, 0, err)
}

// AnyExists reports whether there is a file of that name with any of the suffixes.
func (v *Volume) AnyExists(name string, suffixes ...string) (bool, error) {
	for _, suffix := range suffixes {
		if f, err := v.disk.Open(name + suffix); err == nil {
			return true, f.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	return false, nil
}

// UsedBy returns the bytes of disk that a file takes, or 0 if it is gone or can't be examined.
func (v *Volume) UsedBy(name string) int64 {
	f, err := v.disk.Open(name)
	if err != nil {
		return 0
	}
	defer f.Close()
	_, used, _ := f.Stat()
	return used
}

// IgnoreMissing returns nil for the error of a file that does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
