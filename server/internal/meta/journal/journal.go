// Package journal puts a bounded cache and group commit in front of a store.
package journal

import (
	"cmp"
	"slices"
	"sync"

	"github.com/pfs/pfs/server/internal/meta/store"
)

// A Batch numbers a set of writes that become durable together. Batches become
// durable in order, and batch 0 always is.
type Batch uint64

// A Journal shows writes to readers at once, and makes them durable later.
// Whoever acts on a value must first Wait for the batch that it came with.
//
// There is no timer and no goroutine: the first waiter to find the store ready
// commits all that has arrived since the last commit.
type Journal struct {
	store store.Store

	mu      sync.Mutex
	synced  sync.Cond
	cache   cache              // durable values, and keys known to be missing
	pending map[string]pending // values that are not durable yet
	loads   map[string]*load
	open    []store.Write // the writes of batch next
	next    Batch
	durable Batch
	flying  [][]store.Write // the batches between durable and next
	placing bool            // the store is not ready for another batch
	err     error           // a failed commit is final
}

type pending struct {
	value []byte
	batch Batch
	index int // in open, while batch is next
}

// A load is a read from the store in progress. A commit of its key spoils it.
type load struct {
	done    chan struct{}
	spoiled bool
}

// New returns a journal that caches about cacheBytes of the store.
func New(s store.Store, cacheBytes int) *Journal {
	j := &Journal{store: s, cache: newCache(cacheBytes), pending: map[string]pending{}, loads: map[string]*load{}, next: 1}
	j.synced.L = &j.mu
	return j
}

// Peek returns the key's newest value, nil if it has none, without touching the
// store. If ok is false, Load the key and try again. The value is read-only.
func (j *Journal) Peek(key string) (value []byte, from Batch, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if p, ok := j.pending[key]; ok {
		return p.value, p.batch, true
	}
	value, ok = j.cache.get(key)
	return value, 0, ok
}

// Durable is Peek for the value that the store has, whatever is on its way there.
// newer reports whether anything is.
func (j *Journal) Durable(key string) (value []byte, newer, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, newer = j.pending[key]
	value, ok = j.cache.get(key)
	return value, newer, ok
}

// Load brings the key into the cache, from which it may fall again at any time.
func (j *Journal) Load(key string) error {
	j.mu.Lock()
	if _, cached := j.cache.get(key); cached {
		j.mu.Unlock()
		return nil
	}
	if l := j.loads[key]; l != nil {
		j.mu.Unlock()
		<-l.done
		return nil
	}
	l := &load{done: make(chan struct{})}
	j.loads[key] = l
	j.mu.Unlock()

	value, err := j.store.Get(key)

	j.mu.Lock()
	defer j.mu.Unlock()
	if _, newer := j.pending[key]; err == nil && !l.spoiled && !newer {
		j.cache.put(key, value)
	}
	delete(j.loads, key)
	close(l.done)
	return err
}

// Append adds the writes to the open batch, and keeps their values.
func (j *Journal) Append(writes []store.Write) Batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, w := range writes {
		p := j.pending[w.Key]
		if p.batch != j.next {
			p = pending{batch: j.next, index: len(j.open)}
			j.open = append(j.open, w)
		}
		p.value, j.open[p.index] = w.Value, w
		j.pending[w.Key] = p
	}
	return j.next
}

// Wait returns when the batch is durable.
func (j *Journal) Wait(b Batch) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.durable < b && j.err == nil {
		if j.placing || b < j.next {
			j.synced.Wait()
		} else {
			j.commit()
		}
	}
	return j.err
}

// commit applies the open batch, letting go of the lock meanwhile.
func (j *Journal) commit() {
	writes, batch := j.open, j.next
	j.open, j.next, j.placing, j.flying = nil, batch+1, true, append(j.flying, writes)
	j.mu.Unlock()
	placed := false
	err := j.store.Apply(writes, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if placed, j.placing = true, false; len(j.open) > 0 {
			j.synced.Broadcast()
		}
	})
	j.mu.Lock()
	j.placing, j.err = j.placing && placed, cmp.Or(j.err, err)
	j.synced.Broadcast()
	for j.durable < batch && j.err == nil {
		j.durable++
		j.settle(j.flying[0])
		j.flying = slices.Delete(j.flying, 0, 1)
	}
}

// settle takes in the writes of the batch that has just become durable.
func (j *Journal) settle(writes []store.Write) {
	for _, w := range writes {
		j.cache.put(w.Key, w.Value)
		if l := j.loads[w.Key]; l != nil {
			l.spoiled = true
		}
		if j.pending[w.Key].batch == j.durable {
			delete(j.pending, w.Key)
		}
	}
}

// Newest returns the last batch that has writes.
func (j *Journal) Newest() Batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.open) > 0 {
		return j.next
	}
	return j.next - 1
}
