package objects

import (
	"context"
	"sync/atomic"
	"time"
)

// serverSlots bounds a client's requests in flight to one server.
const serverSlots = 32

// A server is what a client knows of an I/O server, whatever its address.
type server struct {
	id uint32
	// slots has an element for each request in flight.
	slots chan struct{}
	// attempt is the Access.attempt of requests. Each server has its own, so that
	// one that is down does not void the changes on their way to the others.
	attempt  atomic.Uint64
	progress atomic.Int64 // the clock when a request last succeeded
	// asked counts the attempts under way. A request whose group has moved here
	// still has its slot at the server before.
	asked atomic.Int32
}

var clockStart = time.Now()

// clock reads the monotonic time as a number, which can be stored atomically.
func clock() time.Duration { return time.Since(clockStart) }

// enter takes a slot, and returns the clock from which the request's timeout
// runs. Waiting behind requests that succeed does not count against it. The wait
// needs no timer, as slots go in turn and the requests ahead time out first.
func (s *server) enter(ctx context.Context) (since time.Duration, waited bool, err error) {
	since = clock()
	select {
	case s.slots <- struct{}{}:
		return since, false, nil
	default:
	}
	select {
	case s.slots <- struct{}{}:
		return max(since, time.Duration(s.progress.Load())), true, nil
	case <-ctx.Done():
		return 0, true, ctx.Err()
	}
}

func (s *server) leave() { <-s.slots }

// silent reports whether requests are waiting, and none has succeeded for that long.
func (s *server) silent(long time.Duration) bool {
	return s.asked.Load() > 0 && clock()-time.Duration(s.progress.Load()) > long
}
