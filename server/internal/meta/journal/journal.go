// Package journal puts a bounded cache and group commit in front of a store.
package journal

import (
	"sync"

	"github.com/pfs/pfs/internal/pacing"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A Batch numbers a set of writes that become durable together. Batches become
// durable in order, and batch 0 always is.
type Batch uint64

// A Journal shows writes to readers at once, and makes them durable later.
// Whoever acts on a value must first Wait for the batch that it came with.
//
// It has no goroutine: the first to wait for a batch commits it. Locks are taken in this
// order: guard, settling, mu, and those of the cache. None is held over I/O.
type Journal struct {
	store store.Store
	// guard is the lock under which the journal's user appends. A batch is closed under it too.
	guard sync.Locker
	cache *cache // durable values, and keys known to be missing
	// nudge tells the leader of the open batch to look again whether it may commit.
	nudge chan struct{}
	// settling lets one goroutine at a time take batches into the cache, so that they go in order.
	settling sync.Mutex

	mu      sync.Mutex
	pending map[string]*Write // the newest write of each key, until that is in the cache
	loads   map[string]*load
	open    *batch
	flying  []*batch // the closed batches that are not settled yet, in order
	durable Batch
	syncing int  // how many batches the store has
	placing bool // the store is not ready for another batch
	pace    pacing.Pacer
	err     error // a failed commit is final
}

// New returns a journal that caches about cacheBytes of the store.
func New(s store.Store, cacheBytes int, guard sync.Locker) *Journal {
	return &Journal{
		store: s, guard: guard, cache: newCache(cacheBytes), nudge: make(chan struct{}, 1),
		pending: map[string]*Write{}, loads: map[string]*load{}, open: newBatch(1, 0),
	}
}

// Peek returns the key's newest value, nil if it has none, without touching the
// store. If ok is false, Load the key and try again. The value is read-only.
// Peek needs the guard if the key may have a live record.
func (j *Journal) Peek(key string) (value []byte, from Batch, ok bool) {
	if w := j.pendingWrite(key); w != nil {
		return w.current(), w.batch, true
	}
	value, ok = j.cache.get(key)
	return value, 0, ok
}

func (j *Journal) pendingWrite(key string) *Write {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.pending[key]
}

// Durable returns the value that the store has, if that is cached and a newer one is on its
// way there. changing reports whether one is.
func (j *Journal) Durable(key string) (value []byte, changing bool) {
	if changing = j.pendingWrite(key) != nil; changing {
		value, _ = j.cache.get(key)
	}
	return value, changing
}

// Append adds the writes to the open batch, and keeps them. It needs the guard.
func (j *Journal) Append(writes []Write) Batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range writes {
		w := &writes[i]
		j.open.add(w, j.pending[w.Key])
		j.pending[w.Key] = w
	}
	return j.open.number
}

// Open returns the batch that Append adds to, for as long as the caller holds the guard.
func (j *Journal) Open() Batch { return j.open.number }

// Newest returns the last batch that has writes.
func (j *Journal) Newest() Batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.open.writes) > 0 {
		return j.open.number
	}
	return j.open.number - 1
}
