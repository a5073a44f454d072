package clusterview

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/wire"
)

// mapWait is how long a request waits for a map that its sender has seen.
const mapWait = 2 * time.Second

// A Connector returns the connections to another I/O server.
type Connector func(server uint32, addr string) *reach.Path

// A Tracker has the latest view, and decides from it which requests are served. Only one
// goroutine at a time may call Install, Fence and Close. The rest is safe for concurrent use.
type Tracker struct {
	connect Connector
	behind  chan struct{}

	// mu guards what follows, so that the view and the sessions are always of the same moment.
	// It is never held while anything waits.
	mu   sync.Mutex
	view *View
	// leaseUntil is when another server may take over a group that has copies.
	leaseUntil  time.Time
	nextSession uint64
	live        map[uint64]bool
	snapshots   uint64
	// attempts has the sessions whose attempt is not 0.
	attempts map[uint64]uint64
}

// NewTracker returns a tracker that admits nothing until it has a map.
func NewTracker(connect Connector) *Tracker {
	return &Tracker{connect: connect, behind: make(chan struct{}, 1), view: newView(0), attempts: map[uint64]uint64{}}
}

// Install takes a new map for server self, with the sessions of the same moment.
func (t *Tracker) Install(self uint32, m *wire.ClusterMap, sessions *wire.Sessions) {
	t.publish(t.Current().next(self, m, t.connect), sessions)
}

// Fence takes a version of the map in which only the sessions have changed.
func (t *Tracker) Fence(version uint64, sessions *wire.Sessions) {
	t.publish(&View{version, t.Current().Assignment, make(chan struct{})}, sessions)
}

// Close ends all terms, and closes all connections.
func (t *Tracker) Close() { t.publish(newView(0), nil) }

// Behind delivers a signal when a request is waiting for a newer map.
func (t *Tracker) Behind() <-chan struct{} { return t.behind }

// publish makes v the current view.
func (t *Tracker) publish(v *View, sessions *wire.Sessions) {
	live := map[uint64]bool{}
	for _, session := range sessions.GetLive() {
		live[session] = true
	}

	t.mu.Lock()
	old := t.view
	t.view, t.nextSession, t.live, t.snapshots = v, sessions.GetNext(), live, sessions.GetSnapshots()
	maps.DeleteFunc(t.attempts, func(session, _ uint64) bool { return t.fenced(session) })
	t.mu.Unlock()
	old.retire(v)
}

// SetLease says until when no other server can have taken over a group of this one.
func (t *Tracker) SetLease(until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaseUntil = until
}

func (t *Tracker) fenced(session uint64) bool {
	return session != 0 && session < t.nextSession && !t.live[session]
}

// Current returns the latest view.
func (t *Tracker) Current() *View {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.view
}

// Snapshots returns 0 if the cluster has no snapshot, and otherwise another number whenever one
// has been taken or deleted.
func (t *Tracker) Snapshots() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.snapshots
}

// Await waits briefly for a map of at least that version.
func (t *Tracker) Await(ctx context.Context, want uint64) error {
	v := t.Current()
	if v.Version >= want {
		return nil
	}
	select {
	case t.behind <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, mapWait)
	defer cancel()
	for ; v.Version < want; v = t.Current() {
		select {
		case <-v.superseded:
		case <-ctx.Done():
			return errOutOfTouch
		}
	}
	return nil
}

var errOutOfTouch = wire.Failf(wire.CodeUnavailable, "the I/O server has not heard from the metadata server lately")

// NotServed returns the error for a request that was made by another map.
func NotServed(group uint32, epoch uint64) error {
	return wire.Failf(wire.CodeStaleMap, "the I/O server does not serve group %d at epoch %d", group, epoch)
}

// Admit decides on a request. Called under the request's range lock, it makes sure that a
// change can't land after a request that superseded it has been served.
func (t *Tracker) Admit(a *wire.Access, id uint32, change bool) (*Group, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.view.Groups[id]
	Current := found != nil && found.Epoch == a.GetGroupEpoch()
	if a.GetFromPrimary() {
		if !Current || found.Role != Follows {
			return nil, NotServed(id, a.GroupEpoch)
		}
		return found, nil
	}
	session := a.GetSession()
	if t.fenced(session) {
		return nil, wire.Failf(wire.CodeSessionLost, "session %d has ended", session)
	}
	if highest := t.attempts[session]; a.GetAttempt() > highest {
		t.attempts[session] = a.GetAttempt()
	} else if change && a.GetAttempt() < highest {
		return nil, wire.Failf(wire.CodeStaleAttempt, "session %d has moved on to attempt %d", session, highest)
	}
	if !Current || found.Role != Leads {
		return nil, NotServed(id, a.GetGroupEpoch())
	}
	// A change needs no lease, since a successor would refuse to copy it.
	if !change && len(found.Peers) > 0 && time.Now().After(t.leaseUntil) {
		return nil, errOutOfTouch
	}
	return found, nil
}
