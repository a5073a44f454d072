package watchdog

import (
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// faults has the errors with which Linux reports a bad device or a damaged filesystem.
var faults = []syscall.Errno{
	syscall.EIO, syscall.EROFS,
	// Filesystems call the first two EFSCORRUPTED and EFSBADCRC. The last is for a bad inode.
	syscall.EUCLEAN, syscall.EBADMSG, syscall.ESTALE,
	// These come from the block layer.
	syscall.ENODATA, syscall.EILSEQ, syscall.EREMOTEIO, syscall.ENOLINK, syscall.EBADE, syscall.ETIMEDOUT, syscall.ENODEV, syscall.ENXIO,
}

// IsFault reports whether the disk itself failed, as opposed to holding bad
// data or being full.
func IsFault(err error) bool {
	_, ours := errors.AsType[*wire.Error](err)
	return !ours && slices.ContainsFunc(faults, func(fault syscall.Errno) bool { return errors.Is(err, fault) })
}

// IsFull reports whether an error means that there is no room on the disk.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
