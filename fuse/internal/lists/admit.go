package lists

import (
	"context"
	"slices"
	"time"
)

// patience bounds the wait for memory, which transfers to an absent server may hold. It starts
// again whenever the user's queue moves, since plain calls would only add to a slow cluster's load.
const patience = 5 * time.Second

// awaitRoom adds a transfer to the table. Those of one user get their memory in turn.
func (t *table) awaitRoom(ctx context.Context, tr *transfer, mayWait bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	tr.since, t.waiting = time.Now(), append(t.waiting, tr)
	defer func() {
		t.waiting = slices.DeleteFunc(t.waiting, func(other *transfer) bool { return other == tr })
		t.wake()
	}()
	for !t.hasRoom(tr) {
		if !mayWait || time.Since(tr.since) >= patience {
			return ErrDeclined
		}
		changed := t.changed
		t.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(staleAfter / 4):
		case <-ctx.Done():
		}
		if t.mu.Lock(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	t.add(tr)
	return nil
}

// hasRoom drops stale transfers if it has to.
func (t *table) hasRoom(tr *transfer) bool {
	if first := slices.IndexFunc(t.waiting, tr.sameUser); t.waiting[first] != tr {
		return false
	}
	if t.used+tr.cost > t.budget {
		t.dropStale()
	}
	limit := t.budget
	if t.ofUser[tr.from.UID] == 0 {
		limit += t.reserve
	}
	return t.used+tr.cost <= limit
}

func (t *table) add(tr *transfer) {
	// Packed bytes come with no descriptor, so the token keeps them from the user's other processes.
	for tr.token == 0 || t.transfers[tr.token] != nil {
		tr.token = randomToken()
	}
	t.transfers[tr.token] = tr
	t.ofUser[tr.from.UID]++
	t.used += tr.cost
	for _, other := range t.waiting {
		if tr.sameUser(other) {
			other.since = time.Now()
		}
	}
}

func (t *table) wake() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (tr *transfer) sameUser(other *transfer) bool { return other.from.UID == tr.from.UID }
