package fuse

import (
	"context"
	"github.com/pfs/pfs/fuse/internal/device"
	"sync"
	"sync/atomic"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
)

// A call is the context of one request of the kernel's. A signal does not end it, because
// the program would get EINTR, which few expect of a file. It ends only when a [callWatcher]
// finds that nobody is left to take the reply.
//
// Most requests never wait, so a call is watched only once something asks for Done.
type call struct {
	// header is a copy, since the memory of a request is reused. Its Pid is the caller's thread.
	header  gofuse.InHeader
	conn    *device.Conn
	purpose purpose
	// limit, unless it is 0, is how long the call may wait.
	limit   time.Duration
	watcher *callWatcher

	once  sync.Once
	watch atomic.Pointer[watch] // nil until Done is called
}

// A purpose says whom a request serves.
type purpose uint8

const (
	forCaller purpose = iota
	// forPages is a read that fills the page cache. It may be read-ahead, which outlives its
	// thread. If that fails, the kernel asks again for whoever still needs the pages.
	forPages
	// forKernel is writeback or a release. No thread's death is a reason to give it up.
	forKernel
)

// begin returns the context of a request. Its handler must call end before it returns.
func (fs *filesystem) begin(in *gofuse.InHeader) *call {
	return &call{header: *in, conn: fs.conn, purpose: forCaller, watcher: &fs.calls}
}

func (c *call) end() {
	c.once.Do(func() {})
	if w := c.watch.Load(); w != nil {
		c.watcher.remove(w)
	}
}

func (c *call) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *call) Done() <-chan struct{} {
	c.once.Do(func() { c.watch.Store(c.watcher.add(c)) })
	return c.current().Done()
}

func (c *call) Err() error { return c.current().Err() }

// Value lets package context find the watch's own context, so that one which is derived
// from the call needs no goroutine.
func (c *call) Value(key any) any { return c.current().Value(key) }

func (c *call) current() context.Context {
	if w := c.watch.Load(); w != nil {
		return w.ctx
	}
	return context.Background()
}

// interrupted is closed at the first signal that the caller gets, whichever that is. The channel that
// go-fuse passes to each handler is never closed, since it sees no INTERRUPT.
func (c *call) interrupted() <-chan struct{} { return c.conn.Interrupted(c.header.Unique) }

func (c *call) wasInterrupted() bool {
	select {
	case <-c.interrupted():
		return true
	default:
		return false
	}
}
