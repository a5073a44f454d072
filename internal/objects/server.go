package objects

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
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
	asked   atomic.Int32
	contact logonce.Spell
	// avoided is set while the reads that have parity to go by do without this server.
	avoided atomic.Bool
}

// noteContact logs when attempts stop reaching the server, and when they succeed again.
func (s *server) noteContact(log *zap.Logger, err error) {
	if err == nil {
		if s.contact.End() {
			log.Info("in contact with an I/O server again", zap.Uint32("server", s.id))
		}
	} else if (rpc.Temporary(err) && !answered(err) || wire.CodeOf(err) == wire.CodeRefused) && s.contact.Begin(err) {
		log.Warn("lost contact with an I/O server", zap.Uint32("server", s.id), zap.Error(err))
	}
}

var clockStart = time.Now()

// clock reads the monotonic time as a number, which can be stored atomically.
func clock() time.Duration { return time.Since(clockStart) }

// enter takes a slot at a group's primary, and returns the clock from which the
// request's timeout runs. Waiting behind requests that succeed does not count against
// it. The wait needs no timer, as slots go in order and the requests ahead time out first.
func (c *cluster) enter(ctx context.Context, group uint32) (r route, since time.Duration, waited bool, err error) {
	for since = clock(); ; waited = true {
		if r, err = c.current.Load().to(group); err != nil {
			return r, 0, waited, err
		}
		select {
		case r.server.slots <- struct{}{}:
			return r, since, waited, nil
		default:
		}
		select {
		case r.server.slots <- struct{}{}:
			return r, max(since, time.Duration(r.server.progress.Load())), true, nil
		case <-r.retired:
			// The group may have moved, while those ahead have no other copy to go to.
			if c.ctx.Err() != nil {
				return r, 0, true, rpc.ErrClosed
			}
			since = max(since, time.Duration(r.server.progress.Load()))
		case <-ctx.Done():
			return r, 0, true, ctx.Err()
		}
	}
}

func (s *server) leave() { <-s.slots }

// silent reports whether requests are waiting, and none has succeeded for that long.
func (s *server) silent(long time.Duration) bool {
	return s.asked.Load() > 0 && clock()-time.Duration(s.progress.Load()) > long
}
