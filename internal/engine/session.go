package engine

import (
	"context"
	"math"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/locks"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/version"
	"github.com/pfs/pfs/internal/wire"
)

// reclaimBatch bounds the leases or locks of one message.
const reclaimBatch = 8192

// pollPause spaces the polls that fail, or that get the session nowhere.
const pollPause = 100 * time.Millisecond

type session struct {
	id      uint64
	timeout time.Duration
	// validUntil is when caches can no longer be trusted: safely before the
	// server may end the session.
	validUntil time.Time
	requests   uint64 // numbers those that happen once
	received   uint64 // the highest recall seq
	restarts   int    // of the server
	mapVersion uint64 // that came with the last lock
	leaseShare int    // as in the last poll
}

// renew notes that the server heard from the session at or after sent.
func (s *session) renew(sent time.Time) { s.validUntil = sent.Add(s.timeout * 8 / 10) }

// awaitSession returns the session once it is known to be valid. Nothing cached
// may be used without that.
func (e *Engine) awaitSession(ctx context.Context) (*session, error) {
	var deadline time.Time
	for {
		if e.closed {
			return nil, rpc.ErrClosed
		}
		if s := e.session; s != nil && time.Now().Before(s.validUntil) {
			return s, nil
		}
		// A session can be renewed time and again, and each time too late.
		if deadline.IsZero() {
			deadline = time.Now().Add(e.config.Timeout)
		}
		if err := e.waitFor(ctx, &e.renewed, time.Until(deadline)); err != nil {
			if ctx.Err() == nil && !e.closed {
				err = wire.Errorf(syscall.EIO, "gave up waiting for the metadata server at %s", e.config.Meta)
			}
			return nil, err
		}
	}
}

// openSession takes the mutex itself, and returns the cluster's identity.
func (e *Engine) openSession(ctx context.Context, pool *rpc.Pool) (string, error) {
	sent := time.Now()
	reply, err := rpc.Call(ctx, pool, wire.OpenSession, &wire.OpenSessionRequest{Tag: e.config.Tag, Info: e.info(), Version: version.String()})
	if err != nil {
		return "", err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.lastSession != 0 && e.lastSession < reply.Restored {
		e.noteRestore()
	}
	e.lastSession = reply.Session
	e.session, e.base = &session{id: reply.Session, timeout: time.Duration(reply.Timeout)}, reply.Seq
	e.session.renew(sent)
	e.renewed.fire()
	return reply.Cluster, nil
}

// keepSession polls the server for recalls, which is also the heartbeat, and
// opens a new session when one is lost.
func (e *Engine) keepSession() {
	var openedAt time.Time
	for e.life.Err() == nil {
		if e.betweenSessions() {
			// A server that ends each session at once must not be flooded.
			time.Sleep(time.Until(openedAt.Add(pollPause)))
			openedAt = time.Now()
		}
		err := e.poll()
		switch {
		case e.life.Err() != nil:
		case err != nil && e.vitals.contact.Begin(err):
			e.config.Log.Warn("lost contact with the metadata server", zap.Error(err))
		case err != nil:
			time.Sleep(pollPause)
		case e.vitals.contact.End():
			e.config.Log.Info("in contact with the metadata server again")
		}
	}
}

func (e *Engine) betweenSessions() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.session == nil
}

func (e *Engine) poll() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.session
	if s == nil {
		e.unlocked(func() { _, err = e.openSession(e.life, e.polls) })
		return err
	}
	var reply *wire.PollReply
	req, sent := &wire.PollRequest{Session: s.id, Received: s.received, Tally: e.tally()}, time.Now()
	e.unlocked(func() { reply, err = rpc.Call(e.life, e.polls, wire.Poll, req) })
	switch {
	case wire.CodeOf(err) == wire.CodeSessionLost:
		e.lose(s)
		return nil
	case err != nil || e.session != s:
		return err
	case reply.Reclaim != 0:
		if reply.Reclaim == e.base && s.restarts > 0 {
			// The last reclaim has not satisfied the server.
			defer e.unlocked(func() { time.Sleep(pollPause) })
		}
		return e.reclaim(s, reply.Reclaim)
	}
	s.renew(sent)
	s.leaseShare = int(reply.LeaseShare)
	e.renewed.fire()
	for _, recall := range reply.Recalls {
		s.received = max(s.received, recall.Seq)
		e.background(func() { e.answer(s, recall) })
	}
	return nil
}

// reclaim tells a restarted server what the session holds.
func (e *Engine) reclaim(s *session, base uint64) (err error) {
	e.base = base
	s.restarts++
	var leases []*wire.Held
	for _, n := range e.nodes {
		held := &wire.Held{Ino: n.ino, Lease: n.lease, Seq: n.seq, Pass: n.proofs.getPass()}
		if n.yield != nil {
			held.Lease = n.yield.from
		}
		if held.Lease != wire.Lease_LEASE_NONE {
			leases, n.reclaimed = append(leases, held), n.lease.Writes()
		}
	}
	var locked []*wire.Lock
	for ino, l := range e.locks.All() {
		locked = append(locked, l.Wire(ino))
	}
	var parts []*wire.ReclaimRequest
	for part := range slices.Chunk(leases, reclaimBatch) {
		parts = append(parts, &wire.ReclaimRequest{Leases: part})
	}
	for part := range slices.Chunk(locked, reclaimBatch) {
		parts = append(parts, &wire.ReclaimRequest{Locks: part})
	}
	for _, part := range append(parts, &wire.ReclaimRequest{Last: true}) {
		part.Session, part.Reclaim = s.id, base
		if e.unlocked(func() { _, err = rpc.Call(e.life, e.polls, wire.Reclaim, part) }); err != nil {
			return err
		}
	}
	return nil
}

var errEvicted = wire.Errorf(syscall.EIO, "the client was out of contact for too long, and lost its buffered writes and locks: open the file again")

// lose forgets all that a session had. Files that lose data or locks by it fail
// from then on; the others carry on in the next session.
func (e *Engine) lose(s *session) {
	if e.session != s || e.closed {
		return
	}
	e.config.Log.Warn("the metadata server ended this client's session", zap.Uint64("session", s.id))
	e.evictions++
	e.session, e.base, e.floor = nil, math.MaxUint64, 0
	for ino := range e.locks.All() {
		if n := e.nodes[ino]; n != nil {
			n.breakFiles(errEvicted)
		}
	}
	e.locks = locks.Table{}
	var cached []*node
	for _, n := range e.nodes {
		if n.edits != nil || n.paged && n.writers > 0 {
			n.breakFiles(errEvicted)
		}
		if n.lease.Caches() {
			n.stale++
			cached = append(cached, n)
		}
		e.discardEdits(n)
		e.dropNames(n)
		// A yield may be waiting for a page whose read now needs a new lease.
		n.yield = nil
		e.lower(n, wire.Lease_LEASE_NONE)
		n.distrust()
	}
	e.background(func() { e.dropStale(cached) })
}

// dropStale clears the kernel's caches of inodes whose leases were lost.
func (e *Engine) dropStale(nodes []*node) {
	kernel := e.kernel
	for _, n := range nodes {
		drop := func() {
			paged := n.paged
			e.unlocked(func() {
				kernel.DropAttrs(n.ino)
				if paged {
					kernel.DropPages(n.ino, 0, 0)
				}
			})
			n.stale--
			n.changed.fire()
		}
		if n.paged {
			// This can wait for a read, which must not hold up other files.
			e.background(drop)
		} else {
			drop()
		}
	}
}
