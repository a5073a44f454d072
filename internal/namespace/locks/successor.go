package locks

import (
	"slices"
	"time"
)

// successorAbsence is how long places are kept for the requests of a session's successor.
const successorAbsence = 3 * time.Second

// Bequeath gives a session's successor the same locks, and the same places among the waiters.
// The caller must then drop the session.
func (q *Queue) Bequeath(session, successor uint64, now time.Time) {
	for ino, l := range q.Held.Of(session) {
		l.Session = successor
		q.Held.Set(ino, l)
	}
	var places []*Waiter
	for owner, waiters := range q.owners {
		if owner.Session == session {
			places = slices.Concat(places, waiters)
		}
	}
	for _, w := range places {
		l := w.lock
		l.Session = successor
		q.Place(w.ino, l, w.ticket).keptUntil = now.Add(successorAbsence)
	}
}
