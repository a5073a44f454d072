package locks

import (
	"iter"
	"math"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A Table holds the locks of many files. Setting or testing a lock takes time in the
// logarithm of their number. The zero Table is empty.
type Table struct {
	// Watch may be nil.
	Watch Watcher

	files    map[fileKey]*file
	sessions map[uint64]*session
	serial   uint64 // of the latest span
}

// A Watcher is told how a call of [Table.Set] has changed the ranges that are locked.
type Watcher func(ino uint64, added, removed []Lock)

// A fileKey keeps a file's flocks apart from its byte-range locks.
type fileKey struct {
	ino   uint64
	flock bool
}

// A file has the spans of all owners. The types are apart, since a read lock that searched
// among the read locks would find many, and none of them in its way.
type file struct{ reads, writes *tree }

func (f *file) of(kind wire.LockType) **tree {
	if kind == wire.LockType_LOCK_TYPE_WRITE {
		return &f.writes
	}
	return &f.reads
}

type session struct {
	holdings map[holdingKey]*holding
	spans    int
}

type holdingKey struct {
	ino uint64
	Owner
}

// A holding is one owner's locks on one file. They don't overlap, and each is also in one
// of the file's trees.
type holding struct {
	holdingKey
	spans *tree
	// The spans up to the serial closed were there at the time closing.
	closing time.Time
	closed  uint64
}

func (s *span) lock() Lock {
	l := Lock{Owner: s.holder.Owner, Type: s.kind, Start: s.start, End: s.end, PID: s.pid}
	if s.serial <= s.holder.closed {
		l.Closing = s.holder.closing
	}
	return l
}

// holding returns nil if the owner has no lock on the file.
func (t *Table) holding(ino uint64, owner Owner) *holding {
	if s := t.sessions[owner.Session]; s != nil {
		return s.holdings[holdingKey{ino, owner}]
	}
	return nil
}

// Conflicts yields the locks that keep l from being set.
func (t *Table) Conflicts(ino uint64, l Lock) iter.Seq[Lock] {
	return func(yield func(Lock) bool) {
		f := t.files[fileKey{ino, l.Flock}]
		if f == nil || l.Type == wire.LockType_LOCK_TYPE_UNLOCK {
			return
		}
		own, each := t.holding(ino, l.Owner), func(s *span) bool { return yield(s.lock()) }
		if f.writes.visit(l.Start, l.End, own, each) && l.Type == wire.LockType_LOCK_TYPE_WRITE {
			f.reads.visit(l.Start, l.End, own, each)
		}
	}
}

// Conflict returns one lock that keeps l from being set, if there is any.
func (t *Table) Conflict(ino uint64, l Lock) (Lock, bool) {
	for held := range t.Conflicts(ino, l) {
		return held, true
	}
	return Lock{}, false
}

// Blocks reports whether one of the owner's locks keeps l from being set.
func (t *Table) Blocks(ino uint64, owner Owner, l Lock) bool {
	h := t.holding(ino, owner)
	return h != nil && !h.spans.visit(l.Start, l.End, nil, func(s *span) bool { return !s.lock().excludes(l) })
}

// Cover returns what l's owner holds within the range of l, or nil if that leaves a gap.
func (t *Table) Cover(ino uint64, l Lock) (pieces []Lock) {
	h := t.holding(ino, l.Owner)
	if h == nil {
		return nil
	}
	next := l.Start
	for _, held := range h.spans.within(l.Start, l.End) {
		if held.start > next {
			break
		}
		piece := held.lock()
		piece.Start, piece.End = next, min(held.end, l.End)
		if pieces, next = append(pieces, piece), piece.End+1; piece.End == l.End {
			return pieces
		}
	}
	return nil
}

// Set locks or unlocks a range without looking for conflicts. The owner's other
// locks are cut back to make room, or merged if they are of the same type.
func (t *Table) Set(ino uint64, l Lock) {
	s, f, h := t.open(holdingKey{ino, l.Owner})
	var added, removed []Lock
	if t.Watch != nil {
		defer func() { t.Watch(ino, added, removed) }()
	}
	add := func(piece span) {
		if t.Watch != nil {
			added = append(added, piece.lock())
		}
		all := f.of(piece.kind)
		*all, h.spans = (*all).insert(&piece), h.spans.insert(&piece)
		s.spans++
	}
	for _, held := range h.spans.within(max(l.Start, 1)-1, l.End+1) {
		if held.kind == l.Type {
			l.Start, l.End = min(l.Start, held.start), max(l.End, held.end)
		}
		if t.Watch != nil {
			removed = append(removed, held.lock())
		}
		all := f.of(held.kind)
		*all, h.spans = (*all).remove(held), h.spans.remove(held)
		s.spans--
		if before := *held; held.start < l.Start {
			before.end = l.Start - 1
			add(before)
		}
		if after := *held; held.end > l.End {
			after.start = l.End + 1
			add(after)
		}
	}
	if l.Type != wire.LockType_LOCK_TYPE_UNLOCK {
		t.serial++
		add(span{holder: h, kind: l.Type, start: l.Start, end: l.End, pid: l.PID, serial: t.serial})
	}
	if h.spans == nil {
		delete(s.holdings, h.holdingKey)
	}
	if s.spans == 0 {
		delete(t.sessions, l.Session)
	}
	if *f == (file{}) {
		delete(t.files, fileKey{ino, l.Flock})
	}
}

// open returns the records of a holding, and makes those that are missing.
func (t *Table) open(key holdingKey) (*session, *file, *holding) {
	if t.files == nil {
		t.files, t.sessions = map[fileKey]*file{}, map[uint64]*session{}
	}
	s, f := t.sessions[key.Session], t.files[fileKey{key.ino, key.Flock}]
	if s == nil {
		s = &session{holdings: map[holdingKey]*holding{}}
		t.sessions[key.Session] = s
	}
	if f == nil {
		f = &file{}
		t.files[fileKey{key.ino, key.Flock}] = f
	}
	if s.holdings[key] == nil {
		s.holdings[key] = &holding{holdingKey: key}
	}
	return s, f, s.holdings[key]
}

// MarkClosing notes that the owner's locks on the file may be about to go.
func (t *Table) MarkClosing(ino uint64, owner Owner, now time.Time) {
	if h := t.holding(ino, owner); h != nil {
		h.closing, h.closed = now, t.serial
	}
}

// Held returns one of the owner's locks on the file, if it has any.
func (t *Table) Held(ino uint64, owner Owner) (Lock, bool) {
	if h := t.holding(ino, owner); h != nil {
		return h.spans.span.lock(), true
	}
	return Lock{}, false
}

// Splits reports whether l lies in the middle of one of its owner's locks.
func (t *Table) Splits(ino uint64, l Lock) bool {
	h := t.holding(ino, l.Owner)
	return h != nil && !h.spans.visit(l.Start, l.Start, nil, func(s *span) bool { return s.start == l.Start || s.end <= l.End })
}

// Count returns the number of ranges that the session has locked.
func (t *Table) Count(session uint64) int {
	if s := t.sessions[session]; s != nil {
		return s.spans
	}
	return 0
}

// DropSession removes the session's locks, and returns the files they were on, some more than once.
func (t *Table) DropSession(session uint64) (inos []uint64) {
	if s := t.sessions[session]; s != nil {
		for key := range s.holdings {
			t.Set(key.ino, Lock{Owner: key.Owner, End: EndOfFile})
			inos = append(inos, key.ino)
		}
	}
	return inos
}

// All yields every lock with its file.
func (t *Table) All() iter.Seq2[uint64, Lock] {
	return func(yield func(uint64, Lock) bool) {
		for id := range t.sessions {
			for ino, l := range t.Of(id) {
				if !yield(ino, l) {
					return
				}
			}
		}
	}
}

// Of is All for one session.
func (t *Table) Of(session uint64) iter.Seq2[uint64, Lock] {
	return func(yield func(uint64, Lock) bool) {
		if s := t.sessions[session]; s != nil {
			for key, h := range s.holdings {
				if !h.spans.visit(0, math.MaxUint64, nil, func(each *span) bool { return yield(key.ino, each.lock()) }) {
					return
				}
			}
		}
	}
}
