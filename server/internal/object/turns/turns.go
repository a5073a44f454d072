// Package turns puts the requests to each object in one order for all its copies.
//
// A change keeps its turn until every copy has it, which may take as long as the
// slowest server does. So a request waits only for the earlier ones whose order
// matters to it, and it waits on a channel, so that it can give up. Nothing
// overtakes a request that it conflicts with, so nobody starves.
package turns

import (
	"context"
	"sync"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

// A Table has the turns of one server. The zero value is ready for use.
type Table struct {
	mu sync.Mutex
	// last has the end of each object's queue.
	last map[key]*Turn
}

type key struct {
	group uint32
	store.Name
}

// A Turn is a request's place in the queue of its object.
type Turn struct {
	table *Table
	key   key
	claim Claim
	// overtook is set if an earlier change was still under way when the turn came.
	overtook bool

	// Guarded by the table's mutex.
	earlier, later *Turn
	released       chan struct{} // made by the first to wait for it
}

// Take waits for a turn, which the caller must release unless ctx has ended first.
func (t *Table) Take(ctx context.Context, o *wire.Object, c Claim) (*Turn, error) {
	c.generation = o.Generation
	turn := &Turn{table: t, key: key{o.Group, store.Name{Ino: o.Ino, Index: o.Index}}, claim: c}
	t.mu.Lock()
	if t.last == nil {
		t.last = map[key]*Turn{}
	}
	turn.earlier, t.last[turn.key] = t.last[turn.key], turn
	if turn.earlier == nil {
		t.mu.Unlock()
		return turn, nil
	}
	turn.earlier.later = turn
	t.mu.Unlock()

	err := turn.await(ctx, func(earlier *Claim) bool {
		conflicts := earlier.conflicts(&turn.claim)
		turn.overtook = turn.overtook || earlier.change && !conflicts
		return conflicts
	})
	if err != nil {
		turn.Release()
		return nil, err
	}
	return turn, nil
}

// With calls work with the objects to itself. They must be in the order of their names.
func (t *Table) With(ctx context.Context, objects []*wire.Object, work func() error) error {
	for _, o := range objects {
		turn, err := t.Take(ctx, o, WriteAll())
		if err != nil {
			return err
		}
		defer turn.Release()
	}
	return work()
}

// Overtook reports whether an earlier change to other bytes may still be under way.
func (t *Turn) Overtook() bool { return t.overtook }

// AwaitGrowth waits for the earlier changes that reach past length.
func (t *Turn) AwaitGrowth(ctx context.Context, length int64) error {
	return t.await(ctx, func(earlier *Claim) bool { return earlier.change && earlier.end > length })
}

// await returns once no earlier turn is in the way.
func (t *Turn) await(ctx context.Context, inTheWay func(*Claim) bool) error {
	for released := t.obstacle(inTheWay); released != nil; released = t.obstacle(inTheWay) {
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// obstacle looks for the latest turn in the way, so that a release wakes few.
func (t *Turn) obstacle(inTheWay func(*Claim) bool) <-chan struct{} {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	for other := t.earlier; other != nil; other = other.earlier {
		if inTheWay(&other.claim) {
			if other.released == nil {
				other.released = make(chan struct{})
			}
			return other.released
		}
	}
	return nil
}

// Release ends the turn.
func (t *Turn) Release() {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	if t.earlier != nil {
		t.earlier.later = t.later
	}
	switch {
	case t.later != nil:
		t.later.earlier = t.earlier
	case t.earlier != nil:
		t.table.last[t.key] = t.earlier
	default:
		delete(t.table.last, t.key)
	}
	if t.released != nil {
		close(t.released)
	}
}

// Busy returns the objects of a group that requests are at. One of them may be
// about to make an object that no listing shows yet.
func (t *Table) Busy(group uint32) (names []store.Name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.last {
		if key.group == group {
			names = append(names, key.Name)
		}
	}
	return names
}
