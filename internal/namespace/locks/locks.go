// Package locks keeps fcntl, OFD and flock locks. It does no I/O. The metadata
// server has the [Table] that counts, and the [Queue] of those who wait. Each client has
// a table of its own locks, to reclaim them from.
package locks

import (
	"math"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// An Owner's locks never conflict with each other. A flock and a byte-range
// lock don't see each other at all.
type Owner struct {
	Session, ID uint64
	Flock       bool
}

// A Lock covers the bytes from Start to End, both included.
type Lock struct {
	Owner
	Type       wire.LockType
	Start, End uint64
	PID        uint32
	// Closing is when the owner last closed a descriptor of the file.
	Closing time.Time
}

// EndOfFile is the End of a lock that covers a file however far it grows.
const EndOfFile = math.MaxInt64

// FromWire returns the lock that a session sent.
func FromWire(session uint64, l *wire.Lock) Lock {
	owner := Owner{Session: session, ID: l.GetOwner(), Flock: l.GetFlock()}
	return Lock{Owner: owner, Type: l.GetType(), Start: l.GetStart(), End: l.GetEnd(), PID: l.GetPid()}
}

// Wire returns the lock as it is sent.
func (l Lock) Wire(ino uint64) *wire.Lock {
	return &wire.Lock{Ino: ino, Owner: l.ID, Flock: l.Flock, Type: l.Type, Start: l.Start, End: l.End, Pid: l.PID}
}

// excludes reports whether two locks on one file can't both be held.
func (l Lock) excludes(other Lock) bool {
	rivals := l.Owner != other.Owner && l.Flock == other.Flock
	writes := l.Type == wire.LockType_LOCK_TYPE_WRITE || other.Type == wire.LockType_LOCK_TYPE_WRITE
	return rivals && writes && l.Start <= other.End && other.Start <= l.End
}
