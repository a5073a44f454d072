package engine

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// grantPatience is how long a recall waits for the grant that it has overtaken.
const grantPatience = 200 * time.Millisecond

// A yield is the giving up of a lease. While it lasts no call starts under the
// lease, no grant counts, and the kernel is given nothing new to cache.
type yield struct {
	session *session
	from    wire.Lease
	// dropping is the range of pages that the kernel is dropping, and late covers
	// those in it that the kernel has read again meanwhile.
	dropping, late span
}

func (y *yield) served(pages span) {
	switch {
	case y == nil:
	case y.late == span{}:
		y.late = pages
	default:
		y.late = y.late.union(pages)
	}
}

func (e *Engine) beginYield(n *node) {
	n.yield = &yield{session: e.session, from: n.lease}
	e.active[n] = struct{}{}
}

func (e *Engine) awaitYield(ctx context.Context, n *node) error {
	for n.yield != nil {
		if err := e.wait(ctx, &n.changed); err != nil {
			return err
		}
	}
	return nil
}

// answer carries out a recall.
func (e *Engine) answer(s *session, recall *wire.Recall) {
	n := e.node(recall.Ino)
	n.refs++
	defer func() { n.refs-- }()
	for until := time.Now().Add(grantPatience); n.acquiring && n.seq < recall.Granted && time.Now().Before(until); {
		_ = e.waitFor(e.life, &n.changed, time.Until(until))
	}
	e.await(&n.changed, func() bool { return n.yield == nil })
	if e.session != s || n.yield != nil || recall.Seq < n.seq {
		return
	}
	e.beginYield(n)
	e.release(s, e.finishYield(n, recall))
}

// giveUp starts to give up a lease unasked, unless that is under way.
func (e *Engine) giveUp(n *node, keep wire.Lease) {
	if n.yield != nil || e.session == nil || n.lease.Within(keep) == n.lease {
		return
	}
	e.beginYield(n)
	s := e.session
	e.background(func() { e.release(s, e.finishYield(n, &wire.Recall{Keep: keep})) })
}

// finishYield takes the steps of a yield that has begun. It returns the release
// to send, or nil if none is needed.
func (e *Engine) finishYield(n *node, recall *wire.Recall) *wire.Held {
	y, kernel := n.yield, e.kernel
	keep := n.lease.Within(recall.Keep)
	if keep == wire.Lease_LEASE_READ && n.paged && n.writers > 0 {
		keep = wire.Lease_LEASE_HOLD
	}
	if !keep.Caches() && n.lease.Caches() {
		e.unlocked(func() { kernel.DropAttrs(n.ino) })
		e.dropPages(n, kernel)
	}
	if recall.Unname != nil || keep == wire.Lease_LEASE_NONE {
		e.dropNames(n)
		e.unlocked(func() { kernel.DropNames(n.ino, recall.Unname) })
	}
	e.await(&n.changed, func() bool { return n.users == 0 && e.quiet(n) })
	if n.edits.failed() && keep.Caches() {
		// The size is about to go back, so nothing cached will be true.
		keep = wire.Lease_LEASE_HOLD
		e.unlocked(func() { kernel.DropAttrs(n.ino) })
		e.dropPages(n, kernel)
		e.await(&n.changed, func() bool { return n.users == 0 && e.quiet(n) })
	}
	if keep == wire.Lease_LEASE_HOLD && len(n.files) == 0 && len(n.names) == 0 && recall.Unname != nil {
		keep = wire.Lease_LEASE_NONE
	}

	n.void = max(n.void, n.seq, recall.Seq)
	kept := &wire.Held{Ino: n.ino, Lease: keep, Seq: max(n.seq, recall.Seq), Open: n.writers > 0}
	if keep == wire.Lease_LEASE_NONE {
		n.void = max(n.void, n.newest)
		kept.Seq = n.void
	}
	if e.session != y.session {
		kept = nil
	} else if commit := e.draft(n); commit != nil {
		commit.Release, kept = kept, nil
		e.lower(n, keep)
		if err := e.commit(e.life, n, y.session, commit, time.Time{}); err != nil && e.life.Err() == nil {
			// Without the commit the server's idea of this client is wrong for good.
			e.config.Log.Error("could not record writes", zap.Uint64("inode", n.ino), zap.Error(err))
			e.lose(y.session)
		}
	} else {
		e.lower(n, keep)
	}
	n.yield = nil
	n.changed.fire()
	return kept
}

// dropPages clears the kernel's pages of the file. That waits for the reads
// that have them locked, so those must be served, and their pages dropped again.
// Each round is narrower, as reads outside it wait.
func (e *Engine) dropPages(n *node, kernel Kernel) {
	if !n.paged {
		return
	}
	y := n.yield
	for y.late = everything; y.late != (span{}); {
		pages := y.late
		y.dropping, y.late = pages, span{}
		n.changed.fire()
		e.unlocked(func() { kernel.DropPages(n.ino, pages.start, pages.end-pages.start) })
	}
	y.dropping, n.paged = span{}, false
}

// release tells the server which leases are kept. Nil items are left out.
func (e *Engine) release(s *session, leases ...*wire.Held) {
	req := &wire.ReleaseRequest{Session: s.id}
	for _, kept := range leases {
		if kept != nil {
			req.Leases = append(req.Leases, kept)
		}
	}
	if len(req.Leases) == 0 {
		return
	}
	var err error
	e.unlocked(func() {
		err = rpc.Retry(e.life, time.Time{}, func() error {
			_, err := rpc.Call(e.life, e.answers.pool, wire.Release, req)
			return err
		})
	})
	if err != nil && e.life.Err() == nil {
		e.lose(s)
	}
}
