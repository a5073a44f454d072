// Package objectcache decides which of a store's objects are open, and lists those with unsynced changes.
package objectcache

import (
	"container/list"
	"maps"
	"sync"

	"github.com/pfs/pfs/server/internal/object/format"
)

// An Entry is the cache's record of an object, which embeds it. The cache's mutex guards it.
type Entry struct {
	key   format.Key
	users int
	place *list.Element // nil once out of the cache
}

func (e *Entry) entry() *Entry { return e }

// An Object is a pointer to a struct that embeds an [Entry].
type Object interface {
	comparable
	entry() *Entry
}

// Config says how many objects stay open, and how one is made and let go.
type Config[O Object] struct {
	Limit int
	// New is called under the cache's mutex, so it must not block.
	New func(format.Key) O
	// Sync makes a dirty object durable before it is evicted. It and Close are called without the mutex.
	Sync  func(O)
	Close func(O)
}

// A Cache holds the one object value of each key in use, and a bounded number of idle ones. An object
// is evicted only if it is idle and clean, and is closed once it has left and its last user has released it.
//
// Its mutex is taken after an object's, never before.
type Cache[O Object] struct {
	config  Config[O]
	crowded chan struct{}

	mu     sync.Mutex
	byKey  map[format.Key]O
	recent list.List // of O, the least recently used first
	dirty  map[O]struct{}
	// evicting has the objects that were taken off the dirty list to be synced and evicted.
	evicting map[O]struct{}
}

// New returns an empty cache.
func New[O Object](c Config[O]) *Cache[O] {
	return &Cache[O]{
		config: c, crowded: make(chan struct{}, 1),
		byKey: map[format.Key]O{}, dirty: map[O]struct{}{}, evicting: map[O]struct{}{},
	}
}

// Limit returns how many objects stay open.
func (c *Cache[O]) Limit() int { return c.config.Limit }

// Crowded asks for an early sync, so that eviction finds clean objects.
func (c *Cache[O]) Crowded() <-chan struct{} { return c.crowded }

// Acquire returns the object of that key, which the caller must release.
func (c *Cache[O]) Acquire(k format.Key) O {
	c.mu.Lock()
	if o, ok := c.byKey[k]; ok {
		e := o.entry()
		e.users++
		c.recent.MoveToBack(e.place)
		c.mu.Unlock()
		return o
	}
	o := c.config.New(k)
	*o.entry() = Entry{key: k, users: 1, place: c.recent.PushBack(o)}
	c.byKey[k] = o
	c.mu.Unlock()
	c.shrink()
	return o
}

// Retain acquires an acquired object once more.
func (c *Cache[O]) Retain(o O) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o.entry().users++
}

// Release undoes one Acquire, Retain or TakeDirty.
func (c *Cache[O]) Release(o O) {
	e := o.entry()
	c.mu.Lock()
	e.users--
	last := e.users == 0 && e.place == nil
	c.mu.Unlock()
	if last {
		c.config.Close(o)
	}
}

// shrink evicts idle objects until the cache is within its limit. A written one
// is synced first, which slows writers down to the pace of the disk.
func (c *Cache[O]) shrink() {
	for {
		o, dirty, found := c.victim()
		if !found {
			return
		}
		if dirty {
			c.config.Sync(o)
			c.mu.Lock()
			delete(c.evicting, o)
			c.mu.Unlock()
		}
		c.Release(o)
	}
}

// victim acquires the least recently used idle object, if the cache is too full.
// It takes a dirty one off the dirty list, and a clean one out of the cache.
func (c *Cache[O]) victim() (o O, dirty, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.recent.Front(); e != nil && len(c.byKey) > c.config.Limit; e = e.Next() {
		if o = e.Value.(O); o.entry().users > 0 {
			continue
		}
		o.entry().users++
		if _, dirty = c.dirty[o]; dirty {
			delete(c.dirty, o)
			c.evicting[o] = struct{}{}
		} else {
			c.removeLocked(o)
		}
		return o, dirty, true
	}
	return o, false, false
}

// Remove takes an acquired object out of the cache. Its last user closes it.
func (c *Cache[O]) Remove(o O) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeLocked(o)
}

func (c *Cache[O]) removeLocked(o O) {
	e := o.entry()
	delete(c.byKey, e.key)
	delete(c.dirty, o)
	c.recent.Remove(e.place)
	e.place = nil
}

// MarkDirty puts an acquired object on the dirty list.
func (c *Cache[O]) MarkDirty(o O) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dirty[o] = struct{}{}
	if len(c.dirty) > c.config.Limit/2 {
		select {
		case c.crowded <- struct{}{}:
		default:
		}
	}
}

// TakeDirty empties the dirty list, and acquires all objects that may have unsynced changes.
func (c *Cache[O]) TakeDirty() []O {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.dirty, c.evicting)
	objects := make([]O, 0, len(c.dirty))
	for o := range c.dirty {
		o.entry().users++
		objects = append(objects, o)
	}
	clear(c.dirty)
	return objects
}

// KeysOf lists the objects of a group that are in the cache.
func (c *Cache[O]) KeysOf(group uint32) (keys []format.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for k := range c.byKey {
		if k.Group == group {
			keys = append(keys, k)
		}
	}
	return keys
}

// Close closes the objects in the cache. No other call may be running.
func (c *Cache[O]) Close() {
	for _, o := range c.byKey {
		c.config.Close(o)
	}
}
