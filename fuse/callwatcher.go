package fuse

import (
	"context"
	"sync"
	"time"

	"github.com/pfs/pfs/fuse/internal/thread"
)

const (
	// watchInterval is how often the caller of a waiting request is looked at. A request
	// gets that long to finish by itself, so a healthy cluster seldom sees one abandoned.
	watchInterval = 100 * time.Millisecond
	// dyingMemory is how long after a thread's request was abandoned its next is looked at
	// at once. A process closes its files one by one as it dies, and may have thousands.
	dyingMemory = time.Second
)

// A callWatcher ends the calls of processes that are being killed. The zero value is ready.
//
// Once the daemon has read a request, the kernel keeps the caller until the reply comes,
// whatever the signal. It reports only the first signal, without saying which it was, and
// none for the files that a dying process closes. So the callers have to be polled.
type callWatcher struct {
	mu      sync.Mutex
	waiting map[*watch]struct{}
	// polling is set while the timer of the next poll runs. It stops when no call waits.
	polling bool
	dying   map[uint32]time.Time // when each thread's last request was abandoned
}

// A watch is a call that may be waiting.
type watch struct {
	call    *call
	ctx     context.Context
	abandon context.CancelFunc
	began   time.Time
}

func (cw *callWatcher) add(c *call) *watch {
	w := &watch{call: c, began: time.Now()}
	w.ctx, w.abandon = context.WithCancel(context.Background())
	cw.mu.Lock()
	defer cw.mu.Unlock()
	if cw.waiting == nil {
		cw.waiting, cw.dying = map[*watch]struct{}{}, map[uint32]time.Time{}
	}
	cw.waiting[w] = struct{}{}
	if !cw.polling {
		cw.polling = true
		time.AfterFunc(watchInterval, cw.poll)
	}
	if _, dying := cw.dying[c.header.Pid]; dying {
		// The number may have gone to another thread, so it proves nothing by itself.
		go cw.check(w)
	}
	return w
}

func (cw *callWatcher) remove(w *watch) {
	cw.mu.Lock()
	defer cw.mu.Unlock()
	delete(cw.waiting, w)
}

func (cw *callWatcher) poll() {
	for _, w := range cw.overdue() {
		cw.check(w)
	}
	cw.mu.Lock()
	defer cw.mu.Unlock()
	for id, at := range cw.dying {
		if time.Since(at) > dyingMemory {
			delete(cw.dying, id)
		}
	}
	if cw.polling = len(cw.waiting) > 0 || len(cw.dying) > 0; cw.polling {
		time.AfterFunc(watchInterval, cw.poll)
	}
}

func (cw *callWatcher) overdue() (late []*watch) {
	cw.mu.Lock()
	defer cw.mu.Unlock()
	for w := range cw.waiting {
		if time.Since(w.began) >= watchInterval && w.ctx.Err() == nil {
			late = append(late, w)
		}
	}
	return late
}

func (cw *callWatcher) check(w *watch) {
	expired := w.call.limit > 0 && time.Since(w.began) > w.call.limit
	if !expired && !w.orphaned() {
		return
	}
	cw.mu.Lock()
	defer cw.mu.Unlock()
	if _, waiting := cw.waiting[w]; waiting {
		if w.abandon(); !expired {
			cw.dying[w.call.header.Pid] = time.Now()
		}
	}
}

// orphaned reports whether no program will see the call's result.
func (w *watch) orphaned() bool {
	// The kernel interrupts only a request that its thread is waiting for. Any other is either
	// a close at exit or asynchronous, and then the thread's id may be another's by now.
	interrupted := w.call.wasInterrupted()
	if w.call.purpose == forKernel && !interrupted {
		return false
	}
	switch thread.Inspect(w.call.header.Pid, w.began) {
	case thread.Killed:
		return true
	case thread.Doomed:
		return interrupted
	case thread.Gone:
		return interrupted || w.call.purpose == forPages
	case thread.Idle:
		// An interrupted caller sleeps uninterruptibly until it has its reply. If it does
		// not, the interrupt is the daemon's own, for a connection that has ended.
		return interrupted
	}
	return false
}
