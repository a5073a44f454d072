// Package rangelock puts the requests to each object in one order for all its copies.
//
// A change keeps its lock until every copy has it, which may take as long as the
// slowest server does. So a request waits only for the earlier ones whose order
// matters to it, and it waits on a channel, so that it can give up. Nothing
// overtakes a request that it conflicts with, so nobody starves.
package rangelock

import (
	"context"
	"sync"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// A Table has the locks of one server. The zero value is ready for use.
type Table struct {
	// mu guards all queues, and is never held while anything waits.
	mu sync.Mutex
	// last has the end of each object's queue.
	last map[key]*Lock
}

type key struct {
	group uint32
	format.Name
}

// A Lock is a request's place in the queue of its object. The request holds it once no
// earlier one conflicts with it.
type Lock struct {
	table *Table
	key   key
	claim Claim
	// overtook is set if an earlier change was still under way when the lock was granted.
	overtook bool

	// Guarded by the table's mutex.
	earlier, later *Lock
	released       chan struct{} // made by the first to wait for it
}

// Take waits for a lock, which the caller must release unless ctx has ended first.
func (t *Table) Take(ctx context.Context, o *wire.Object, c Claim) (*Lock, error) {
	c.generation = o.Generation
	lock := &Lock{table: t, key: key{o.Group, format.Name{Ino: o.Ino, Index: o.Index}}, claim: c}
	t.mu.Lock()
	if t.last == nil {
		t.last = map[key]*Lock{}
	}
	lock.earlier, t.last[lock.key] = t.last[lock.key], lock
	if lock.earlier == nil {
		t.mu.Unlock()
		return lock, nil
	}
	lock.earlier.later = lock
	t.mu.Unlock()

	err := lock.await(ctx, func(earlier *Claim) bool {
		conflicts := earlier.conflicts(&lock.claim)
		lock.overtook = lock.overtook || earlier.change && !conflicts
		return conflicts
	})
	if err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

// With calls work with the objects to itself. They must be in the order of their names.
func (t *Table) With(ctx context.Context, objects []*wire.Object, work func() error) error {
	for _, o := range objects {
		lock, err := t.Take(ctx, o, WriteAll())
		if err != nil {
			return err
		}
		defer lock.Release()
	}
	return work()
}

// Overtook reports whether an earlier change to other bytes may still be under way.
func (l *Lock) Overtook() bool { return l.overtook }

// AwaitGrowth waits for the earlier changes that reach past length.
func (l *Lock) AwaitGrowth(ctx context.Context, length int64) error {
	return l.await(ctx, func(earlier *Claim) bool { return earlier.change && earlier.end > length })
}

// await returns once no earlier lock is in the way.
func (l *Lock) await(ctx context.Context, inTheWay func(*Claim) bool) error {
	for released := l.obstacle(inTheWay); released != nil; released = l.obstacle(inTheWay) {
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// obstacle looks for the latest lock in the way, so that a release wakes few.
func (l *Lock) obstacle(inTheWay func(*Claim) bool) <-chan struct{} {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	for other := l.earlier; other != nil; other = other.earlier {
		if inTheWay(&other.claim) {
			if other.released == nil {
				other.released = make(chan struct{})
			}
			return other.released
		}
	}
	return nil
}

// Release gives up the lock.
func (l *Lock) Release() {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	if l.earlier != nil {
		l.earlier.later = l.later
	}
	switch {
	case l.later != nil:
		l.later.earlier = l.earlier
	case l.earlier != nil:
		l.table.last[l.key] = l.earlier
	default:
		delete(l.table.last, l.key)
	}
	if l.released != nil {
		close(l.released)
	}
}

// Busy returns the objects of a group that requests have locked or wait for. One of them may be
// about to make an object that no listing shows yet.
func (t *Table) Busy(group uint32) (names []format.Name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.last {
		if key.group == group {
			names = append(names, key.Name)
		}
	}
	return names
}
