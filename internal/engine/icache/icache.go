// Package icache is the table of cached inodes: which there are, how much memory they
// take, and which was used longest ago. It does not know what an inode holds, and never
// drops one by itself, because the lease must be given back first.
package icache

import (
	"container/list"
	"iter"
	"maps"
	"time"
)

// An Entry is an item's place in the Cache. The item contains it, and the monitor's
// mutex guards it.
type Entry struct {
	pins   int
	weight int64
	usedAt time.Time
	place  *list.Element
}

// Pin keeps the item in the cache until Unpin, for a call that will let go of the mutex.
func (e *Entry) Pin() { e.pins++ }

// Unpin undoes one Pin.
func (e *Entry) Unpin() { e.pins-- }

// Pinned reports whether any call needs the item to stay.
func (e *Entry) Pinned() bool { return e.pins != 0 }

// Weight returns the bytes of memory that the item is counted as.
func (e *Entry) Weight() int64 { return e.weight }

// UsedAt returns the time of the last Touch.
func (e *Entry) UsedAt() time.Time { return e.usedAt }

// A Cache holds items by inode number. Each is in the order of use exactly once, and
// used is the sum of their weights. The monitor's mutex guards it.
type Cache[T comparable] struct {
	items       map[uint64]T
	recent      list.List // of T, the last used first
	active      map[T]struct{}
	used, limit int64
}

// New returns a cache that should take at most limit bytes.
func New[T comparable](limit int64) *Cache[T] {
	return &Cache[T]{items: map[uint64]T{}, active: map[T]struct{}{}, limit: limit}
}

// Get returns an inode's item, or the zero T. That does not count as a use.
func (c *Cache[T]) Get(ino uint64) T { return c.items[ino] }

// Add takes a new item, whose entry is e.
func (c *Cache[T]) Add(ino uint64, item T, e *Entry) {
	c.items[ino], e.place = item, c.recent.PushFront(item)
}

// Remove takes an item out.
func (c *Cache[T]) Remove(ino uint64, item T, e *Entry) {
	c.used -= e.weight
	c.recent.Remove(e.place)
	delete(c.items, ino)
	delete(c.active, item)
}

// Touch notes that an item is being used.
func (c *Cache[T]) Touch(e *Entry) {
	c.recent.MoveToFront(e.place)
	e.usedAt = time.Now()
}

// SetWeight counts an item's memory anew, and reports whether the cache is over its limit.
func (c *Cache[T]) SetWeight(e *Entry, weight int64) (full bool) {
	c.used += weight - e.weight
	e.weight = weight
	return c.used > c.limit
}

// Len returns the number of items.
func (c *Cache[T]) Len() int { return len(c.items) }

// Used returns the bytes of memory that the items take.
func (c *Cache[T]) Used() int64 { return c.used }

// Excess returns how many bytes should be evicted. That is enough to get somewhat below
// the limit, so that leases are given back many at a time.
func (c *Cache[T]) Excess() int64 {
	if c.used > c.limit {
		return c.used - c.limit*15/16
	}
	return 0
}

// All yields the items in no order.
func (c *Cache[T]) All() iter.Seq[T] { return maps.Values(c.items) }

// Oldest yields the items, the one that was used longest ago first.
func (c *Cache[T]) Oldest() iter.Seq[T] {
	return func(yield func(T) bool) {
		for place := c.recent.Back(); place != nil && yield(place.Value.(T)); {
			place = place.Prev()
		}
	}
}

// Activate adds an item to the few that may have work which depends on time.
func (c *Cache[T]) Activate(item T) { c.active[item] = struct{}{} }

// Deactivate undoes Activate.
func (c *Cache[T]) Deactivate(item T) { delete(c.active, item) }

// ActiveLen returns the number of activated items.
func (c *Cache[T]) ActiveLen() int { return len(c.active) }

// Active yields the activated items, which may be deactivated meanwhile.
func (c *Cache[T]) Active() iter.Seq[T] { return maps.Keys(c.active) }
