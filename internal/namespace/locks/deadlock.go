package locks

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// cyclePatience is how long a cycle must last if another thread of an owner could break it.
// Linux reports such a cycle at once. Never to report it would hang the programs that have
// threads for other work, as all of Go's and most of MPI's do.
const cyclePatience = 3 * time.Second

// A cycleCheck is what a waiter's last search for a deadlock found.
type cycleCheck struct {
	// done is set once the present request has searched. A cycle is closed by a request that
	// begins to wait, so the others need not search again.
	done bool
	// since is when the waiter was first found in a cycle, or zero if it was in none.
	since time.Time
}

// Deadlocked reports whether a waiter that attends should give up, because it waits for a lock
// whose holder waits, perhaps through others, for one of its own.
func (q *Queue) Deadlocked(w *Waiter, now time.Time) bool {
	due := !w.cycle.since.IsZero() && now.Sub(w.cycle.since) >= cyclePatience
	if w.cycle.done && !due {
		return false
	}
	w.cycle.done = true
	if !q.inCycle(w, func(kind wire.Waiter) bool {
		return kind == wire.Waiter_WAITER_ALONE || kind == wire.Waiter_WAITER_THREAD
	}) {
		w.cycle.since = time.Time{}
		return false
	}
	if w.cycle.since.IsZero() {
		w.cycle.since = now
	}
	return due || q.inCycle(w, func(kind wire.Waiter) bool { return kind == wire.Waiter_WAITER_ALONE })
}

// inCycle follows only the waiters of the kinds that count. It leaves out the absent, whose
// wait may be over.
func (q *Queue) inCycle(from *Waiter, counts func(wire.Waiter) bool) bool {
	seen := map[Owner]bool{}
	for todo := []*Waiter{from}; len(todo) > 0; todo = todo[1:] {
		w := todo[0]
		if w.wake == nil || w.lock.Flock || !counts(w.kind) {
			continue
		}
		for held := range q.Held.Conflicts(w.ino, w.lock) {
			if held.Owner == from.lock.Owner {
				return true
			}
			if !seen[held.Owner] {
				seen[held.Owner] = true
				todo = append(todo, q.owners[held.Owner]...)
			}
		}
	}
	return false
}
