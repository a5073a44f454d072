package watchdog

import (
	"sync"
	"sync/atomic"
	"time"
)

// readWatch finds reads that hang. Others go on being served from the kernel's cache, so
// only the end of a read that has had to wait counts as progress.
//
// Reads are counted in two batches. New ones join the current batch, and once the other is
// empty the two change places. That costs a read neither a lock nor a look at the clock.
type readWatch struct {
	current atomic.Uint32
	batches [2]atomic.Int64

	mu sync.Mutex
	// waiting is the size that the older batch has had since that time.
	waiting int64
	since   time.Time
}

// begin returns the counter to decrease when the read has ended.
func (w *readWatch) begin() *atomic.Int64 {
	batch := &w.batches[w.current.Load()%2]
	batch.Add(1)
	return batch
}

func (w *readWatch) stalled() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.batches[(w.current.Load()+1)%2].Load() == 0 {
		w.current.Add(1)
		w.waiting = 0
	}
	if waiting := w.batches[(w.current.Load()+1)%2].Load(); waiting == 0 || waiting != w.waiting {
		w.waiting, w.since = waiting, time.Now()
		return 0
	}
	return time.Since(w.since)
}
