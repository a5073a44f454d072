package store

import (
	"errors"
	"io/fs"
	"math"
	"syscall"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/volume"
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
			return o.findStranded()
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
		return o.findStranded()
	}
	var ok bool
	if o.Header, ok = format.DecodeHeader(b, o.key); !ok {
		o.badHeader = &wire.BadHeader{MaxLength: o.maxLength(b)}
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

// maxLength returns how long an object with that wrong header may have been. The data
// file is never shorter, unless it is an outdated copy's.
func (o *object) maxLength(header []byte) int64 {
	data, err := o.store.volume.Disk().Open(o.key.File())
	if err != nil {
		return wire.MaxFileSize
	}
	defer data.Close()
	size, _, err := data.Stat()
	if err != nil || format.IsWithdrawn(header) {
		return wire.MaxFileSize
	}
	return size
}

// findStranded looks at the data file of an object that has no header. A power cut
// before the first sync leaves bytes there, as does a crash in a deletion. But so does
// damage to the sums file, and then they may be the only copy.
func (o *object) findStranded() error {
	data, err := o.store.volume.OpenFile(o.key, "")
	if err != nil {
		return volume.IgnoreMissing(err)
	}
	defer data.Close()
	at, err := data.NextData(0)
	o.stranded = err == nil && at != math.MaxInt64
	return err
}

// loadKnown is load for a caller that must not take a stranded data file for no object.
func (o *object) loadKnown() error {
	if err := o.load(); err != nil || !o.stranded {
		return err
	}
	return wire.Errorf(syscall.EIO, "%v has data but no header", o.key)
}
