package volume

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// MaxUnreadable is how many objects may fail a read before the disk itself is tested.
const MaxUnreadable = 32

// unreadable has the objects of which the disk has failed a read since it was last tested.
type unreadable struct {
	mu   sync.Mutex
	keys map[format.Key]bool
}

// add reports whether there are too many, and then starts anew.
func (u *unreadable) add(k format.Key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.keys == nil {
		u.keys = map[format.Key]bool{}
	}
	if u.keys[k] = true; len(u.keys) < MaxUnreadable {
		return false
	}
	clear(u.keys)
	return true
}

// IsDamage reports whether an error is about stored bytes of one object.
func IsDamage(err error) bool {
	if err == nil {
		return false
	}
	_, ours := errors.AsType[*wire.Error](err)
	return ours && errors.Is(err, syscall.EIO)
}

// Damaged logs and returns the error for stored bytes that can't be trusted.
func (v *Volume) Damaged(k format.Key, what string, off int64) error {
	v.LogDamage(k, what, off)
	return wire.Errorf(syscall.EIO, "%v: %s at offset %d", k, what, off)
}

// LogDamage counts damage, and logs it unless that object's has been logged lately.
func (v *Volume) LogDamage(k format.Key, what string, off int64) {
	if v.damages.Add(1); !v.damaged.Begin(k) {
		return
	}
	v.log.Error("damaged object: pfs scrub repairs it from a copy, or else names its file",
		k.Fields(zap.String("cause", what), zap.String("file", k.File()), zap.Int64("offset", off))...)
}

// Damages returns how often stored bytes were found to be damaged, in this run.
func (v *Volume) Damages() uint64 { return v.damages.Load() }

// afterRead takes the result of a read at an offset of one of an object's files. It stops
// the volume only if the whole disk has failed. Bad sectors never do, however many there
// are, or no drain or salvage could get past them.
func (v *Volume) afterRead(k format.Key, off int64, err error) error {
	if err == nil || !watchdog.IsFault(err) {
		return err
	}
	v.LogDamage(k, err.Error(), off)
	if v.unreadable.add(k) && watchdog.IsFault(v.runs.Probe()) {
		v.fail(fmt.Errorf("the disk failed reads of %d objects, and then a test: %w", MaxUnreadable, err))
	}
	return wire.Errorf(syscall.EIO, "%v can't be read: %v", k, err)
}
