package store

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// maxUnreadable tells a few bad sectors, which other copies mend, from a bad disk.
const maxUnreadable = 32

// unreadable has the objects of which the disk has failed a read in this run.
// Each counts once, so that retrying one bad sector does not stop the store.
type unreadable struct {
	mu   sync.Mutex
	keys map[key]bool
}

// add reports whether there are too many.
func (u *unreadable) add(k key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.keys == nil {
		u.keys = map[key]bool{}
	}
	if len(u.keys) < maxUnreadable {
		u.keys[k] = true
	}
	return len(u.keys) == maxUnreadable
}

// diskFault reports whether the disk itself failed, as opposed to holding bad
// data or being full.
func diskFault(err error) bool {
	_, ours := errors.AsType[*wire.Error](err)
	return !ours && (errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EUCLEAN))
}

// changeFailed returns the error for the caller. If the disk is at fault, that
// is one worth another attempt, which another copy may take.
func (s *Store) changeFailed(err error) error {
	if !diskFault(err) {
		return err
	}
	s.fail(fmt.Errorf("the disk failed a write: %w", err))
	return s.Err()
}

func (s *Store) readFailed(k key, err error) {
	if s.unreadable.add(k) {
		s.fail(fmt.Errorf("the disk failed reads of %d objects: %w", maxUnreadable, err))
	}
}
