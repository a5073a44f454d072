package iolock

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Each holder sleeps, so with a sync.RWMutex the fake clock would stand still for ever.
func TestHoldersExcludeEachOtherAndTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m RWMutex
		var readers, writers, reads, writes atomic.Int64
		var all sync.WaitGroup
		end := time.Now().Add(time.Minute)
		for i := range 8 {
			all.Go(func() {
				for time.Now().Before(end) {
					lock, unlock, inside, done := m.RLock, m.RUnlock, &readers, &reads
					if i < 2 {
						lock, unlock, inside, done = m.Lock, m.Unlock, &writers, &writes
					}
					lock()
					inside.Add(1)
					time.Sleep(time.Duration(10+i) * time.Millisecond)
					if w := writers.Load(); w > 1 || w == 1 && readers.Load() > 0 {
						t.Errorf("%d writers hold the lock with %d readers", w, readers.Load())
					}
					inside.Add(-1)
					done.Add(1)
					unlock()
				}
			})
		}
		all.Wait()
		if writes.Load() < 1000 || reads.Load() < 6000 {
			t.Errorf("there were only %d writes and %d reads", writes.Load(), reads.Load())
		}
	})
}
