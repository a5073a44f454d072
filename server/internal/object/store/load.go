package store

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
)

// load reads the object from the disk, unless it is loaded, and repairs what a
// crash or a failed change left behind.
func (o *object) load() error {
	if o.loaded {
		return nil
	}
	o.files.Reset(o.store.pages)
	o.lost.Load(nil)
	o.Header, o.allocated, o.stranded, o.badHeader = format.Header{}, false, false, nil
	if err := o.readHeader(); err != nil {
		return err
	}
	if o.exists() {
		if err := o.mutate(recovery{o: o}.run); err != nil {
			return err
		}
	}
	o.loaded = true
	return nil
}

// readHeader opens the files too, if the object exists.
func (o *object) readHeader() (err error) {
	if !o.exists() {
		if o.files.Sums, err = o.store.volume.OpenFile(o.key, format.SumsSuffix); errors.Is(err, fs.ErrNotExist) {
			o.stranded, err = o.store.volume.Stranded(o.key)
			return err
		} else if err != nil {
			return err
		}
		defer func() {
			if !o.exists() {
				o.files.Close()
			}
		}()
	}
	b := make([]byte, disk.Sector)
	if err := o.files.Sums.ReadAt(b, 0); err != nil {
		return err
	}
	if !o.exists() && blocksum.IsZero(b) {
		o.stranded, err = o.store.volume.Stranded(o.key)
		return err
	}
	var ok bool
	if o.Header, ok = format.DecodeHeader(b, o.key); !ok {
		o.badHeader = &wire.BadHeader{MaxLength: o.store.volume.MaxLength(o.key, b)}
		return o.store.volume.Damaged(o.key, "unreadable header", 0)
	}
	if o.exists() {
		return nil
	}
	o.flushed = o.Synced
	if o.files.Data, err = o.store.volume.OpenFile(o.key, ""); errors.Is(err, fs.ErrNotExist) {
		o.files.Data, err = o.store.volume.CreateFile(o.key, "")
		o.unnamed = true
	}
	return err
}

// loadKnown is load for a caller that must not take a stranded data file for no object.
func (o *object) loadKnown() error {
	if err := o.load(); err != nil || !o.stranded {
		return err
	}
	return wire.Errorf(syscall.EIO, "%v has data but no header", o.key)
}

// removeLeftovers removes the files of an object that was just found to have neither a header nor a byte, as after a
// crash in its creation. A server that was away when the file was deleted would otherwise keep them for good.
func (o *object) removeLeftovers() {
	if o.store.volume.RemoveFiles(o.key) == nil { // or else the next digest tries again
		o.store.lister.Note(o.key, false)
	}
}
