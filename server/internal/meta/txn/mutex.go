package txn

import (
	"sync"
	"time"
)

// A timedMutex knows for how long it has been held. It guards its own fields.
type timedMutex struct {
	mu       sync.Mutex
	lockedAt time.Time
	total    time.Duration
}

func (m *timedMutex) Lock() {
	m.mu.Lock()
	m.lockedAt = time.Now()
}

func (m *timedMutex) Unlock() {
	m.total += time.Since(m.lockedAt)
	m.mu.Unlock()
}
