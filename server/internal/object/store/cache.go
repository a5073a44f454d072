package store

import (
	"container/list"
	"maps"
	"sync"

	"github.com/pfs/pfs/server/internal/object/format"
)

// cache holds the one object value of each key in use, and a bounded number of
// idle ones. Its mutex is taken after an object's, never before.
type cache struct {
	store *Store
	limit int
	// crowded asks for an early sync, so that eviction finds clean objects.
	crowded chan struct{}

	mu     sync.Mutex
	byKey  map[format.Key]*object
	recent list.List // of *object, the least recently used first
	dirty  map[*object]struct{}
	// evicting has the objects that were taken off the dirty list to be synced and evicted.
	evicting map[*object]struct{}
}

func (c *cache) init(s *Store, limit int) {
	c.store, c.limit = s, limit
	c.crowded = make(chan struct{}, 1)
	c.byKey = map[format.Key]*object{}
	c.dirty, c.evicting = map[*object]struct{}{}, map[*object]struct{}{}
}

// acquire returns the object of that key, which the caller must release.
func (c *cache) acquire(k format.Key) *object {
	c.mu.Lock()
	o := c.byKey[k]
	if o != nil {
		o.users++
		c.recent.MoveToBack(o.place)
		c.mu.Unlock()
		return o
	}
	o = &object{store: c.store, key: k, users: 1}
	o.place = c.recent.PushBack(o)
	c.byKey[k] = o
	c.mu.Unlock()
	c.shrink()
	return o
}

// retain acquires an acquired object once more.
func (c *cache) retain(o *object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o.users++
}

func (c *cache) release(o *object) {
	c.mu.Lock()
	o.users--
	last := o.users == 0 && o.place == nil
	c.mu.Unlock()
	if last {
		o.files.Close()
	}
}

// shrink evicts idle objects until the cache is within its limit. A written one
// is synced first, which slows writers down to the pace of the disk.
func (c *cache) shrink() {
	for {
		o, dirty := c.victim()
		if o == nil {
			return
		}
		if dirty {
			c.store.retire([]*object{o})
			c.mu.Lock()
			delete(c.evicting, o)
			c.mu.Unlock()
		}
		c.release(o)
	}
}

// victim acquires the least recently used idle object, if the cache is too full.
// It takes a dirty one off the dirty list, and a clean one out of the cache.
func (c *cache) victim() (o *object, dirty bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.recent.Front(); e != nil && len(c.byKey) > c.limit; e = e.Next() {
		if o = e.Value.(*object); o.users > 0 {
			continue
		}
		o.users++
		if _, dirty = c.dirty[o]; dirty {
			delete(c.dirty, o)
			c.evicting[o] = struct{}{}
		} else {
			c.removeLocked(o)
		}
		return o, dirty
	}
	return nil, false
}

// remove takes an acquired object out of the cache. Its last user closes it.
func (c *cache) remove(o *object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeLocked(o)
}

func (c *cache) removeLocked(o *object) {
	delete(c.byKey, o.key)
	delete(c.dirty, o)
	c.recent.Remove(o.place)
	o.place = nil
}

func (c *cache) markDirty(o *object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dirty[o] = struct{}{}
	if len(c.dirty) > c.limit/2 {
		select {
		case c.crowded <- struct{}{}:
		default:
		}
	}
}

// takeDirty empties the dirty list, and acquires all objects that may have unsynced changes.
func (c *cache) takeDirty() []*object {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.dirty, c.evicting)
	objects := make([]*object, 0, len(c.dirty))
	for o := range c.dirty {
		o.users++
		objects = append(objects, o)
	}
	clear(c.dirty)
	return objects
}

func (c *cache) keysOf(group uint32) (keys []format.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for k := range c.byKey {
		if k.Group == group {
			keys = append(keys, k)
		}
	}
	return keys
}

func (c *cache) close() {
	for _, o := range c.byKey {
		o.files.Close()
	}
}
