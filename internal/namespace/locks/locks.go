// Package locks keeps fcntl, OFD and flock locks. It does no I/O. The metadata
// server has the table that counts; each client has one of its own locks, to
// reclaim them from.
package locks

import (
	"iter"
	"math"
	"slices"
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

// A Table holds the locks of many files. The zero Table is empty.
type Table struct {
	files  map[uint64][]Lock
	counts map[uint64]int // by session
}

// Conflicts yields the locks that keep l from being set.
func (t *Table) Conflicts(ino uint64, l Lock) iter.Seq[Lock] {
	return func(yield func(Lock) bool) {
		if l.Type == wire.LockType_LOCK_TYPE_UNLOCK {
			return
		}
		for _, held := range t.files[ino] {
			rival := held.Owner != l.Owner && held.Flock == l.Flock
			writes := held.Type == wire.LockType_LOCK_TYPE_WRITE || l.Type == wire.LockType_LOCK_TYPE_WRITE
			if rival && writes && held.Start <= l.End && l.Start <= held.End && !yield(held) {
				return
			}
		}
	}
}

// Set locks or unlocks a range without looking for conflicts. The owner's other
// locks are cut back to make room, or merged if they are of the same type.
func (t *Table) Set(ino uint64, l Lock) {
	kept := t.files[ino]
	var pieces []Lock
	for i := len(kept) - 1; i >= 0; i-- {
		held := &kept[i]
		if held.Start > l.End+1 || l.Start > held.End+1 || held.Owner != l.Owner {
			continue
		}
		if held.Type == l.Type {
			l.Start, l.End = min(l.Start, held.Start), max(l.End, held.End)
		}
		if before := *held; held.Start < l.Start {
			before.End = l.Start - 1
			pieces = append(pieces, before)
		}
		if after := *held; held.End > l.End {
			after.Start = l.End + 1
			pieces = append(pieces, after)
		}
		*held, kept = kept[len(kept)-1], kept[:len(kept)-1]
	}
	kept = append(kept, pieces...)
	if l.Type != wire.LockType_LOCK_TYPE_UNLOCK {
		kept = append(kept, l)
	}
	t.replace(ino, l.Session, kept)
}

// replace stores a file's locks, which differ from before only in the session's.
func (t *Table) replace(ino, session uint64, locks []Lock) {
	if t.files == nil {
		t.files, t.counts = map[uint64][]Lock{}, map[uint64]int{}
	}
	if t.counts[session] += len(locks) - len(t.files[ino]); t.counts[session] == 0 {
		delete(t.counts, session)
	}
	if t.files[ino] = locks; len(locks) == 0 {
		delete(t.files, ino)
	}
}

// MarkClosing notes that the owner's locks on the file may be about to go.
func (t *Table) MarkClosing(ino uint64, owner Owner, now time.Time) {
	for i, held := range t.files[ino] {
		if held.Owner == owner {
			t.files[ino][i].Closing = now
		}
	}
}

// Held returns one of the owner's locks on the file, if it has any.
func (t *Table) Held(ino uint64, owner Owner) (Lock, bool) {
	for _, held := range t.files[ino] {
		if held.Owner == owner {
			return held, true
		}
	}
	return Lock{}, false
}

// Splits reports whether l lies in the middle of one of its owner's locks.
func (t *Table) Splits(ino uint64, l Lock) bool {
	return slices.ContainsFunc(t.files[ino], func(held Lock) bool { return held.Owner == l.Owner && held.Start < l.Start && l.End < held.End })
}

// Count returns the number of ranges that the session has locked.
func (t *Table) Count(session uint64) int { return t.counts[session] }

// DropSession removes the session's locks, and returns the files they were on.
func (t *Table) DropSession(session uint64) (inos []uint64) {
	ofSession := func(l Lock) bool { return l.Session == session }
	for ino, locks := range t.files {
		if slices.ContainsFunc(locks, ofSession) {
			t.replace(ino, session, slices.DeleteFunc(locks, ofSession))
			inos = append(inos, ino)
		}
	}
	return inos
}

// All yields every lock with its file.
func (t *Table) All() iter.Seq2[uint64, Lock] {
	return func(yield func(uint64, Lock) bool) {
		for ino, locks := range t.files {
			for _, l := range locks {
				if !yield(ino, l) {
					return
				}
			}
		}
	}
}
