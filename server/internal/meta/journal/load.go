package journal

import "slices"

// A load is a read of one key from the store, in progress. A commit of the key spoils it.
type load struct {
	done    chan struct{}
	spoiled bool
}

// Load brings keys into the cache, from which they may fall again at any time. It asks the store once.
func (j *Journal) Load(keys ...string) error {
	missing := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, cached := j.cache.get(key)
		return cached
	})
	if len(missing) == 0 {
		return nil
	}
	done := make(chan struct{})
	own, others := j.beginLoads(missing, done)
	values, err := j.read(own)
	j.endLoads(own, values)
	close(done)
	for _, other := range others {
		<-other
	}
	return err
}

// beginLoads returns the keys that the caller must read, and the ends of the loads that have the rest.
func (j *Journal) beginLoads(keys []string, done chan struct{}) (own []string, others []chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, key := range keys {
		if l := j.loads[key]; l != nil {
			others = append(others, l.done)
		} else {
			own, j.loads[key] = append(own, key), &load{done: done}
		}
	}
	return own, others
}

func (j *Journal) read(keys []string) ([][]byte, error) {
	switch len(keys) {
	case 0:
		return nil, nil
	case 1:
		value, err := j.store.Get(keys[0])
		if err != nil {
			return nil, err
		}
		return [][]byte{value}, nil
	}
	return j.store.GetAll(keys)
}

// endLoads caches the values that are still current. There are none after a failure.
func (j *Journal) endLoads(keys []string, values [][]byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, key := range keys {
		if values != nil && !j.loads[key].spoiled && j.pending[key] == nil {
			j.cache.put(key, values[i])
		}
		delete(j.loads, key)
	}
}
