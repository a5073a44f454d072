package object

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// mapWait is how long a request waits for a map that its sender has seen.
const mapWait = 2 * time.Second

// gate decides which requests are served, from the latest cluster map.
type gate struct {
	// behind tells the heartbeat that a request is waiting for a newer map.
	behind chan struct{}

	mu   sync.Mutex
	view *view
	// leaseUntil is when another server may take over a group that has copies.
	leaseUntil  time.Time
	nextSession uint64
	live        map[uint64]bool
	// attempts has the sessions whose attempt is not 0.
	attempts map[uint64]uint64
}

func newGate() *gate {
	return &gate{behind: make(chan struct{}, 1), view: &view{replaced: make(chan struct{})}, attempts: map[uint64]uint64{}}
}

// install takes a new view, with the sessions of the same moment.
func (g *gate) install(v *view, sessions *wire.Sessions) {
	live := map[uint64]bool{}
	for _, session := range sessions.GetLive() {
		live[session] = true
	}

	g.mu.Lock()
	old := g.view
	g.view, g.nextSession, g.live = v, sessions.GetNext(), live
	maps.DeleteFunc(g.attempts, func(session, _ uint64) bool { return g.fenced(session) })
	g.mu.Unlock()
	old.retire(v)
}

// fence takes a version of the map in which only the sessions have changed.
func (g *gate) fence(version uint64, sessions *wire.Sessions) {
	next := *g.current()
	next.version, next.replaced = version, make(chan struct{})
	g.install(&next, sessions)
}

func (g *gate) setLease(until time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaseUntil = until
}

func (g *gate) fenced(session uint64) bool {
	return session != 0 && session < g.nextSession && !g.live[session]
}

func (g *gate) current() *view {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.view
}

// await waits briefly for a map of at least that version.
func (g *gate) await(ctx context.Context, want uint64) error {
	v := g.current()
	if v.version >= want {
		return nil
	}
	select {
	case g.behind <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, mapWait)
	defer cancel()
	for ; v.version < want; v = g.current() {
		select {
		case <-v.replaced:
		case <-ctx.Done():
			return errOutOfTouch
		}
	}
	return nil
}

var errOutOfTouch = wire.Failf(wire.CodeUnavailable, "the I/O server has not heard from the metadata server lately")

func notServed(group uint32, epoch uint64) error {
	return wire.Failf(wire.CodeStaleMap, "the I/O server does not serve group %d at epoch %d", group, epoch)
}

// admit decides on a request. Called in the object's turn, it makes sure that a
// change can't land after a request that superseded it has been served.
func (g *gate) admit(a *wire.Access, id uint32, change bool) (*group, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	found := g.view.groups[id]
	current := found != nil && found.Epoch == a.GetGroupEpoch()
	if a.GetFromPrimary() {
		if !current || found.role != follows {
			return nil, notServed(id, a.GroupEpoch)
		}
		return found, nil
	}
	session := a.GetSession()
	if g.fenced(session) {
		return nil, wire.Failf(wire.CodeSessionLost, "session %d has ended", session)
	}
	if highest := g.attempts[session]; a.GetAttempt() > highest {
		g.attempts[session] = a.GetAttempt()
	} else if change && a.GetAttempt() < highest {
		return nil, wire.Failf(wire.CodeStaleAttempt, "session %d has moved on to attempt %d", session, highest)
	}
	if !current || found.role != leads {
		return nil, notServed(id, a.GetGroupEpoch())
	}
	// A change needs no lease, since a successor would refuse to copy it.
	if !change && len(found.peers) > 0 && time.Now().After(g.leaseUntil) {
		return nil, errOutOfTouch
	}
	return found, nil
}
