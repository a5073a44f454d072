package journal

import (
	"hash/maphash"
	"sync"
)

const (
	// entryOverhead is about what a map entry costs beyond its key and value.
	entryOverhead = 96
	// shardBytes is about the size of a shard.
	shardBytes = 2 << 20
)

// cache keeps recent values. It is safe for concurrent use, and split into shards so that
// those who use it seldom wait for each other.
type cache struct {
	seed   maphash.Seed
	shards []shard
}

// A shard has two generations. When the young one is full the old one is dropped
// whole, so there is no list to keep in order.
type shard struct {
	mu         sync.Mutex
	young, old map[string][]byte
	size       int // of young
	limit      int
}

func newCache(bytes int) *cache {
	c := &cache{seed: maphash.MakeSeed(), shards: make([]shard, max(1, bytes/shardBytes))}
	for i := range c.shards {
		c.shards[i].young, c.shards[i].limit = map[string][]byte{}, bytes/len(c.shards)/2
	}
	return c
}

func (c *cache) lockShard(key string) *shard {
	s := &c.shards[maphash.String(c.seed, key)%uint64(len(c.shards))]
	s.mu.Lock()
	return s
}

func (c *cache) get(key string) ([]byte, bool) {
	s := c.lockShard(key)
	defer s.mu.Unlock()
	if value, ok := s.young[key]; ok {
		return value, true
	}
	value, ok := s.old[key]
	if ok {
		s.put(key, value)
	}
	return value, ok
}

func (c *cache) put(key string, value []byte) {
	s := c.lockShard(key)
	defer s.mu.Unlock()
	s.put(key, value)
}

func (s *shard) put(key string, value []byte) {
	if s.size > s.limit {
		s.old, s.young, s.size = s.young, make(map[string][]byte, len(s.young)), 0
	}
	if before, ok := s.young[key]; ok {
		s.size -= len(before)
	} else {
		s.size += len(key) + entryOverhead
	}
	s.size += len(value)
	s.young[key] = value
}
