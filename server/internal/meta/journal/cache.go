package journal

// entryOverhead is about what a map entry costs beyond its key and value.
const entryOverhead = 96

// cache keeps recent values in two generations. When the young one is full the
// old one is dropped whole, so there is no list to keep in order.
type cache struct {
	young, old map[string][]byte
	size       int // of young
	limit      int
}

func newCache(bytes int) cache {
	return cache{young: map[string][]byte{}, limit: bytes / 2}
}

func (c *cache) get(key string) ([]byte, bool) {
	if value, ok := c.young[key]; ok {
		return value, true
	}
	value, ok := c.old[key]
	if ok {
		c.put(key, value)
	}
	return value, ok
}

func (c *cache) put(key string, value []byte) {
	if c.size > c.limit {
		c.old, c.young, c.size = c.young, map[string][]byte{}, 0
	}
	if before, ok := c.young[key]; ok {
		c.size -= len(before)
	} else {
		c.size += len(key) + entryOverhead
	}
	c.size += len(value)
	c.young[key] = value
}
