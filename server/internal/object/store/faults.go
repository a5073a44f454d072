package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// maxReadErrors tells a few bad sectors, which other copies mend, from a bad disk.
const maxReadErrors = 32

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

func (s *Store) readFailed(err error) {
	if diskFault(err) && s.readErrors.Add(1) == maxReadErrors {
		s.fail(fmt.Errorf("the disk failed %d reads: %w", maxReadErrors, err))
	}
}
