package engine

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
)

// grantPatience is how long a recall waits for the grant that it has overtaken.
const grantPatience = 200 * time.Millisecond

// A yield is the giving up of a lease. While it lasts no call starts under the
// lease, no grant counts, and the kernel is given nothing new to cache. The loss
// of the session takes it off its node, and it then stops at the next step.
type yield struct {
	node    *node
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

func (y *yield) live() bool { return y.node.yield == y }

func (e *Engine) beginYield(n *node) *yield {
	n.yield = &yield{node: n, session: e.session, from: n.lease}
	e.active[n] = struct{}{}
	return n.yield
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
	y := e.beginYield(n)
	if recall.Unname != nil {
		e.followRemoval(n, recall.Unname)
	}
	e.release(s, e.finishYield(y, recall))
}

// giveUp starts to give up a lease unasked, unless that is under way.
func (e *Engine) giveUp(n *node, keep wire.Lease) {
	if n.yield != nil || e.session == nil || n.lease.Within(keep) == n.lease {
		return
	}
	y := e.beginYield(n)
	e.background(func() { e.release(y.session, e.finishYield(y, &wire.Recall{Keep: keep})) })
}

// finishYield takes the steps of a yield that has begun. It returns the release
// to send, or nil if none is needed.
func (e *Engine) finishYield(y *yield, recall *wire.Recall) *wire.Held {
	n, keep := y.node, e.clearCaches(y, recall)
	if !y.live() {
		return nil
	}
	n.void = max(n.void, n.seq, recall.Seq)
	kept := &wire.Held{Ino: n.ino, Lease: keep, Seq: max(n.seq, recall.Seq), Open: n.writers > 0}
	if keep == wire.Lease_LEASE_NONE {
		n.void = max(n.void, n.newest)
		kept.Seq = n.void
	}
	commit := e.draft(n)
	e.lower(n, keep)
	if commit != nil {
		commit.Release, kept = kept, nil
		if err := e.commit(e.life, n, y.session, commit, time.Time{}); err != nil && e.life.Err() == nil {
			// Without the commit the server's idea of this client is wrong for good.
			if e.vitals.failures.Begin(trouble.Kind(err.Error())) {
				e.config.Log.Error("could not record writes", zap.Uint64("inode", n.ino), zap.Error(err))
			}
			e.lose(y.session)
		}
	}
	if y.live() {
		n.yield = nil
		n.changed.fire()
	}
	return kept
}

// clearCaches drops what the kernel may not keep, waits for the calls and writes
// under way, and returns the lease that can be kept.
func (e *Engine) clearCaches(y *yield, recall *wire.Recall) wire.Lease {
	n, kernel := y.node, e.kernel
	settled := func() bool { return !y.live() || n.users == 0 && e.quiet(n) }
	keep := n.lease.Within(recall.Keep)
	if keep == wire.Lease_LEASE_READ && (n.paged && n.writers > 0 || n.reclaimed) {
		keep = wire.Lease_LEASE_HOLD
	}
	if !keep.Caches() && n.lease.Caches() {
		e.dropContent(y, kernel)
	}
	if y.live() && (recall.Unname != nil || keep == wire.Lease_LEASE_NONE) {
		e.dropNames(n)
		e.unlocked(func() { kernel.DropNames(n.ino, recall.Unname) })
	}
	e.await(&n.changed, settled)
	if n.edits.failed() && keep.Caches() {
		// The size is about to go back, so nothing cached will be true.
		keep = wire.Lease_LEASE_HOLD
		e.dropContent(y, kernel)
		e.await(&n.changed, settled)
	}
	if keep == wire.Lease_LEASE_HOLD && len(n.files) == 0 && recall.Unname != nil {
		return wire.Lease_LEASE_NONE
	}
	return keep
}

// dropContent clears the kernel's attributes and pages of an inode. Dropping
// pages waits for the reads that have them locked, so those must be served, and
// their pages dropped again. Reads outside the range of a round wait.
func (e *Engine) dropContent(y *yield, kernel Kernel) {
	n := y.node
	e.unlocked(func() { kernel.DropAttrs(n.ino) })
	if !n.paged || !y.live() {
		return
	}
	size := n.size()
	y.dropping = everything
	n.changed.fire()
	e.unlocked(func() { kernel.AwaitSize(n.ino, size) })
	for y.late = everything; y.late != (span{}) && y.live(); {
		pages := y.late
		y.dropping, y.late = pages, span{}
		n.changed.fire()
		e.unlocked(func() { kernel.DropPages(n.ino, pages.start, pages.end-pages.start) })
	}
	if y.live() {
		y.dropping, n.paged = span{}, false
	}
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
