package locks

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// Recheck is how often a waiter must be tried even if it is not woken, since time alone
	// can decide its case.
	Recheck = 500 * time.Millisecond
	// absence is how long a place is kept for a waiter's next request.
	absence = time.Second
	// firstPatience is how long a free lock is at first kept from a later waiter.
	firstPatience = 2 * time.Second
)

// A Queue has the waiters for the locks of a Table, and decides whose turn it is.
//
// A waiter's turn comes when no lock is in its way, and no earlier waiter wants a lock that
// would be. Followed strictly, that would hang programs that work on Linux, where only a lock
// that is held makes anyone wait: the holder whom the earlier waiter waits for may itself be
// waiting for the later one, on a pipe or at a barrier. So there are two exceptions.
//
//   - An owner who is in some waiter's way does not queue for that file.
//   - A waiter passes one that is stuck, once its own lock has been free for that one's patience.
//     The patience doubles whenever the holder who was in the way has given place to another,
//     so a stream of readers can't starve a writer.
//
// A wait takes many requests, and is absent between them. The zero Queue is empty, and works
// once Held is set.
type Queue struct {
	Held *Table

	files   map[fileKey][]*Waiter // in the order of their tickets
	owners  map[Owner][]*Waiter
	counts  map[uint64]int // by session
	absent  map[*Waiter]struct{}
	tickets uint64 // the latest
}

// A Waiter is a place in a Queue.
type Waiter struct {
	ino    uint64
	lock   Lock
	ticket uint64

	// These belong to the present request. wake is nil while there is none.
	wake  func()
	woken bool
	kind  wire.Waiter
	// keptUntil is when an absent waiter loses its place, or zero if that is not set yet.
	keptUntil time.Time
	removed   bool

	freeSince time.Time // zero while a lock is in the way
	patience  time.Duration
	// blocker was in the way when this waiter was last passed, unless it never was.
	blocker *Owner
	cycle   cycleCheck
}

// Ticket returns the number by which the waiter is ordered.
func (w *Waiter) Ticket() uint64 { return w.ticket }

func (w *Waiter) file() fileKey { return fileKey{w.ino, w.lock.Flock} }

// SkipTo makes all later tickets higher than this one.
func (q *Queue) SkipTo(ticket uint64) { q.tickets = max(q.tickets, ticket) }

// Count returns the number of places that the session has.
func (q *Queue) Count(session uint64) int { return q.counts[session] }

// Place returns the place that is kept for a wait, or else makes one: with that ticket, or
// at the end if it is 0. The waiter is absent until it attends.
func (q *Queue) Place(ino uint64, l Lock, ticket uint64) *Waiter {
	for _, w := range q.owners[l.Owner] {
		if w.wake == nil && w.ino == ino && w.lock == l {
			return w
		}
	}
	if q.files == nil {
		q.files, q.owners, q.counts, q.absent = map[fileKey][]*Waiter{}, map[Owner][]*Waiter{}, map[uint64]int{}, map[*Waiter]struct{}{}
	}
	if ticket == 0 || ticket > q.tickets {
		q.tickets++
		ticket = q.tickets
	}
	w := &Waiter{ino: ino, lock: l, ticket: ticket, patience: firstPatience}
	line := q.files[w.file()]
	at, _ := slices.BinarySearchFunc(line, ticket+1, func(other *Waiter, ticket uint64) int { return cmp.Compare(other.ticket, ticket) })
	q.files[w.file()], q.owners[l.Owner] = slices.Insert(line, at, w), append(q.owners[l.Owner], w)
	q.counts[l.Session]++
	q.absent[w] = struct{}{}
	return w
}

// Attend notes that a request waits in this place. wake is called when it should be tried.
func (q *Queue) Attend(w *Waiter, kind wire.Waiter, wake func()) {
	w.wake, w.woken, w.kind, w.cycle.done = wake, false, kind, false
	delete(q.absent, w)
}

// Pause ends a request of a wait that is likely to go on with another.
func (q *Queue) Pause(w *Waiter) {
	if !w.removed {
		w.wake, w.keptUntil = nil, time.Time{}
		q.absent[w] = struct{}{}
	}
}

// Leave ends a wait, whether or not it got its lock.
func (q *Queue) Leave(w *Waiter) {
	if !w.removed {
		q.remove(w)
		q.wakeLine(w.file())
	}
}

func (q *Queue) remove(w *Waiter) {
	w.removed = true
	removeFrom(q.files, w.file(), w)
	removeFrom(q.owners, w.lock.Owner, w)
	delete(q.absent, w)
	if q.counts[w.lock.Session]--; q.counts[w.lock.Session] == 0 {
		delete(q.counts, w.lock.Session)
	}
}

func removeFrom[K comparable](lists map[K][]*Waiter, key K, w *Waiter) {
	at := slices.Index(lists[key], w)
	if lists[key] = slices.Delete(lists[key], at, at+1); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

// Expire drops the waiters that have stayed away. It must be called several times a second,
// but not while their requests are being held up.
func (q *Queue) Expire(now time.Time) {
	for w := range q.absent {
		if w.keptUntil.IsZero() {
			w.keptUntil = now.Add(absence)
		} else if now.After(w.keptUntil) {
			q.Leave(w)
		}
	}
}

// DropSession removes the locks and the waiters of a session.
func (q *Queue) DropSession(session uint64) {
	changed := map[uint64]bool{}
	for _, ino := range q.Held.DropSession(session) {
		changed[ino] = true
	}
	for owner, waiters := range q.owners {
		if owner.Session == session {
			for _, w := range slices.Clone(waiters) {
				q.remove(w)
				changed[w.ino] = true
			}
		}
	}
	for ino := range changed {
		q.Wake(ino)
	}
}

// Wake follows the release of a lock on the file. It wakes only those whose turn has come.
func (q *Queue) Wake(ino uint64) {
	q.wakeLine(fileKey{ino, false})
	q.wakeLine(fileKey{ino, true})
}

func (q *Queue) wakeLine(key fileKey) {
	for _, w := range q.files[key] {
		if w.wake != nil && !w.woken && !q.stuck(w) && !q.behind(w.ino, w.lock, w) {
			w.woken = true
			w.wake()
		}
	}
}

func (q *Queue) stuck(w *Waiter) bool {
	_, found := q.Held.Conflict(w.ino, w.lock)
	return found
}

// Behind reports whether a new wait for a lock that is free would have to let others go first.
func (q *Queue) Behind(ino uint64, l Lock) bool { return q.behind(ino, l, nil) }

// behind looks at the waiters before self, or at all if that is nil.
func (q *Queue) behind(ino uint64, l Lock, self *Waiter) bool {
	line := q.files[fileKey{ino, l.Flock}]
	for _, earlier := range line {
		if earlier == self {
			break
		}
		if earlier.lock.excludes(l) {
			_, holds := q.Held.Held(ino, l.Owner)
			return !holds || !slices.ContainsFunc(line, func(w *Waiter) bool { return q.Held.Blocks(ino, l.Owner, w.lock) })
		}
	}
	return false
}

// Promised reports whether a lock that is free is about to go to a waiter. That is all that
// the queue means to a request that does not wait, which may fail only on a lock that is held.
func (q *Queue) Promised(ino uint64, l Lock) bool {
	return slices.ContainsFunc(q.files[fileKey{ino, l.Flock}], func(w *Waiter) bool {
		return w.wake != nil && w.woken && w.lock.excludes(l) && !q.stuck(w)
	})
}

// Try reports whether a waiter that attends may have its lock now. If so, the caller must set it.
func (q *Queue) Try(w *Waiter, now time.Time) bool {
	if w.woken = false; q.stuck(w) {
		w.freeSince = time.Time{}
		return false
	}
	if w.freeSince.IsZero() {
		w.freeSince = now
	}
	return !q.behind(w.ino, w.lock, w) || q.pass(w, now.Sub(w.freeSince))
}

// pass lets a waiter go before the earlier ones, if all are stuck and it has waited long enough.
func (q *Queue) pass(w *Waiter, waited time.Duration) bool {
	var passed []*Waiter
	for _, earlier := range q.files[w.file()] {
		if earlier == w {
			break
		}
		if !earlier.lock.excludes(w.lock) {
			continue
		}
		if !q.stuck(earlier) {
			return false
		}
		if earlier.blocker != nil && !q.Held.Blocks(w.ino, *earlier.blocker, earlier.lock) {
			earlier.patience, earlier.blocker = 2*earlier.patience, nil
		}
		if waited < earlier.patience {
			return false
		}
		if earlier.blocker == nil {
			passed = append(passed, earlier)
		}
	}
	for _, earlier := range passed {
		held, _ := q.Held.Conflict(w.ino, earlier.lock)
		earlier.blocker = &held.Owner
	}
	return true
}
