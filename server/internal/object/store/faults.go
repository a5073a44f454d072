package store

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// maxUnreadable is how many objects may fail a read before the disk itself is tested.
const maxUnreadable = 32

// unreadable has the objects of which the disk has failed a read since it was last tested.
type unreadable struct {
	mu   sync.Mutex
	keys map[key]bool
}

// add reports whether there are too many, and then starts anew.
func (u *unreadable) add(k key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.keys == nil {
		u.keys = map[key]bool{}
	}
	if u.keys[k] = true; len(u.keys) < maxUnreadable {
		return false
	}
	clear(u.keys)
	return true
}

// faults has the errors with which Linux reports a bad device or a damaged filesystem.
var faults = []syscall.Errno{
	syscall.EIO, syscall.EROFS,
	// Filesystems call the first two EFSCORRUPTED and EFSBADCRC. The last is for a bad inode.
	syscall.EUCLEAN, syscall.EBADMSG, syscall.ESTALE,
	// These come from the block layer.
	syscall.ENODATA, syscall.EILSEQ, syscall.EREMOTEIO, syscall.ENOLINK, syscall.EBADE, syscall.ETIMEDOUT, syscall.ENODEV, syscall.ENXIO,
}

// DiskFault reports whether the disk itself failed, as opposed to holding bad
// data or being full.
func DiskFault(err error) bool {
	_, ours := errors.AsType[*wire.Error](err)
	return !ours && slices.ContainsFunc(faults, func(fault syscall.Errno) bool { return errors.Is(err, fault) })
}

// isDamage reports whether an error is about stored bytes of one object.
func isDamage(err error) bool {
	if err == nil {
		return false
	}
	_, ours := errors.AsType[*wire.Error](err)
	return ours && errors.Is(err, syscall.EIO)
}

// changeFailed returns the error for the caller. If the disk is at fault, that
// is one worth another attempt, which another copy may take.
func (s *Store) changeFailed(err error) error {
	if !DiskFault(err) {
		return err
	}
	s.fail(fmt.Errorf("the disk failed a write: %w", err))
	return s.Err()
}

// readFailed stops the store if the whole disk has failed. Bad sectors never do, however
// many there are, or no drain or salvage could get past them.
func (s *Store) readFailed(k key, err error) {
	if s.unreadable.add(k) && DiskFault(s.runs.probe()) {
		s.fail(fmt.Errorf("the disk failed reads of %d objects, and then a test: %w", maxUnreadable, err))
	}
}
