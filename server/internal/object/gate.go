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

	mu         sync.Mutex
	mapVersion uint64
	// replaced is closed when the next map comes.
	replaced chan struct{}
	// epochs has the groups whose primary this server is.
	epochs      map[uint32]uint64
	nextSession uint64
	live        map[uint64]bool
	// attempts has the sessions whose attempt is not 0.
	attempts map[uint64]uint64
}

func newGate() *gate {
	return &gate{behind: make(chan struct{}, 1), replaced: make(chan struct{}), attempts: map[uint64]uint64{}}
}

// install takes a new map, as seen by the server with that id.
func (g *gate) install(id uint32, m *wire.ClusterMap, sessions *wire.Sessions) {
	epochs := map[uint32]uint64{}
	for _, group := range m.GetGroups() {
		if len(group.Members) > 0 && group.Members[0] == id {
			epochs[group.Id] = group.Epoch
		}
	}
	live := map[uint64]bool{}
	for _, session := range sessions.GetLive() {
		live[session] = true
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	g.mapVersion, g.epochs, g.nextSession, g.live = m.GetVersion(), epochs, sessions.GetNext(), live
	maps.DeleteFunc(g.attempts, func(session, _ uint64) bool { return g.fenced(session) })
	close(g.replaced)
	g.replaced = make(chan struct{})
}

func (g *gate) fenced(session uint64) bool {
	return session != 0 && session < g.nextSession && !g.live[session]
}

func (g *gate) version() uint64 {
	version, _ := g.current()
	return version
}

func (g *gate) current() (version uint64, replaced <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.mapVersion, g.replaced
}

// await waits briefly for a map of at least that version.
func (g *gate) await(ctx context.Context, want uint64) error {
	version, replaced := g.current()
	if version >= want {
		return nil
	}
	select {
	case g.behind <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, mapWait)
	defer cancel()
	for ; version < want; version, replaced = g.current() {
		select {
		case <-replaced:
		case <-ctx.Done():
			return wire.Failf(wire.CodeUnavailable, "the I/O server has not heard from the metadata server yet")
		}
	}
	return nil
}

// admit decides on a request. Called under the object's lock, it makes sure that
// a change can't land after a request that superseded it has been served.
func (g *gate) admit(a *wire.Access, group uint32, change bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	session := a.GetSession()
	if g.fenced(session) {
		return wire.Failf(wire.CodeSessionLost, "session %d has ended", session)
	}
	if highest := g.attempts[session]; a.GetAttempt() > highest {
		g.attempts[session] = a.GetAttempt()
	} else if change && a.GetAttempt() < highest {
		return wire.Failf(wire.CodeStaleAttempt, "session %d has moved on to attempt %d", session, highest)
	}
	if epoch, ok := g.epochs[group]; !ok || epoch != a.GetGroupEpoch() {
		return wire.Failf(wire.CodeStaleMap, "the I/O server does not serve group %d at epoch %d", group, a.GetGroupEpoch())
	}
	return nil
}
