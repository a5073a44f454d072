package store

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/wire"
)

// objectFile is a file of an object. A read that the disk fails is damage to that
// object alone, even in the middle of a change, whereas a failed write stops the store.
type objectFile struct {
	disk.File
	o *object
}

func (o *object) openFile(suffix string) (*objectFile, error) {
	f, err := o.store.disk.Open(o.key.name() + suffix)
	if err != nil {
		return nil, o.readFailed(err, 0)
	}
	return &objectFile{f, o}, nil
}

func (o *object) createFile(suffix string) (*objectFile, error) {
	f, err := o.store.disk.Create(o.key.name() + suffix)
	if err != nil {
		return nil, err
	}
	return &objectFile{f, o}, nil
}

// readFailed takes the result of a read at an offset of one of the object's files.
func (o *object) readFailed(err error, off int64) error {
	if err == nil || !DiskFault(err) {
		return err
	}
	o.logDamage(err.Error(), off)
	o.store.readFailed(o.key, err)
	return wire.Errorf(syscall.EIO, "%v can't be read: %v", o.key, err)
}

func (f *objectFile) ReadAt(p []byte, off int64) error {
	return f.o.readFailed(f.File.ReadAt(p, off), off)
}

func (f *objectFile) NextData(off int64) (int64, error) {
	at, err := f.File.NextData(off)
	return at, f.o.readFailed(err, off)
}

func (f *objectFile) NextHole(off int64) (int64, error) {
	at, err := f.File.NextHole(off)
	return at, f.o.readFailed(err, off)
}

func (f *objectFile) Stat() (size, used int64, err error) {
	size, used, err = f.File.Stat()
	return size, used, f.o.readFailed(err, 0)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
