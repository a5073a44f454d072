package engine

import (
	"context"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A need says what a call wants to do under a file's lease.
type need struct {
	want wire.Want
	// content is set if the call needs an inline file's bytes.
	content bool
	// solo keeps out the client's other reads and writes.
	solo bool
	// pages is the range of a call that the kernel makes with pages locked.
	// Dropping those pages waits for the call, so a recall must let it through.
	pages *span
	// truncates marks a call during which the kernel holds back dirty pages, so
	// that dropping them waits for it too.
	truncates bool
}

// A span is the bytes of a file from start up to end.
type span struct{ start, end int64 }

var everything = span{0, wire.MaxFileSize}

func (s span) len() int64 { return s.end - s.start }

func (s span) overlaps(t span) bool { return s.start < t.end && t.start < s.end }

func (s span) union(t span) span { return span{min(s.start, t.start), max(s.end, t.end)} }

// use waits for a lease that covers the need, and keeps it from being given up
// until done. f is the open file that the call is made on, if any.
func (e *Engine) use(ctx context.Context, n *node, f *File, nd need) (*session, error) {
	if nd.solo {
		n.soloWaits++
		defer func() {
			n.soloWaits--
			n.changed.fire()
		}()
	}
	for r := new(rounds); ; {
		s, err := e.awaitSession(ctx)
		if err == nil {
			err = f.usable()
		}
		if e.closing && nd.pages == nil {
			err = rpc.ErrClosed
		}
		if err != nil {
			return nil, err
		}
		want, rights := n.wantFor(nd), rightsFor(f, nd)
		switch allowed := n.allows(want, nd.content) && e.proves(n, rights); {
		case allowed && n.admits(nd):
			n.users++
			n.solo = nd.solo
			if nd.pages != nil {
				n.paged = true
				n.yield.served(*nd.pages)
			}
			return s, nil
		case allowed || n.acquiring || n.yield != nil:
			err = e.wait(ctx, &n.changed)
		default:
			err = e.acquire(ctx, n, r, want, rights)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (e *Engine) done(n *node) {
	if n.users--; n.users == 0 {
		n.solo = false
		n.changed.fire()
	}
}

// wantFor makes sure that pages which can be dirtied through a mapping are only
// ever held under an exclusive lease, so that a recall can write them back.
func (n *node) wantFor(nd need) wire.Want {
	if nd.pages != nil && n.writers > 0 {
		return wire.Want_WANT_EXCLUSIVE
	}
	return nd.want
}

// allows reports whether the lease is enough.
func (n *node) allows(want wire.Want, content bool) bool {
	if content && n.lease.Caches() && n.inline() && n.data == nil && n.size() > 0 {
		return false
	}
	switch want {
	case wire.Want_WANT_CACHE:
		return n.lease.Caches()
	case wire.Want_WANT_WRITE:
		return n.lease.Writes()
	case wire.Want_WANT_EXCLUSIVE:
		return n.lease == wire.Lease_LEASE_EXCLUSIVE
	}
	return n.lease > wire.Lease_LEASE_HOLD
}

// admits reports whether a call that the lease allows may start now.
func (n *node) admits(nd need) bool {
	switch {
	case n.solo, nd.solo && n.users > 0:
		return false
	case nd.pages != nil:
		return n.yield == nil || n.yield.dropping.overlaps(*nd.pages)
	case nd.truncates && n.yield != nil:
		return n.yield.dropping != span{} && !n.edits.failed()
	}
	return n.yield == nil && n.stale == 0 && (nd.solo || n.soloWaits == 0)
}

// acquire asks for a lease. A recall waits for it to return, so the lease is
// used at least once, however many clients want it.
func (e *Engine) acquire(ctx context.Context, n *node, r *rounds, want wire.Want, rights uint32) error {
	n.acquiring = true
	err := e.nextRound(ctx, r)
	if err == nil {
		_, err = e.fetch(ctx, n, &wire.AcquireRequest{Want: want, Rights: rights})
	}
	n.acquiring = false
	n.changed.fire()
	return err
}

// fetch asks the server about the inode.
func (e *Engine) fetch(ctx context.Context, n *node, req *wire.AcquireRequest) (*wire.AcquireReply, error) {
	req.Caller, req.Ino = &wire.Caller{}, n.ino
	reply, err := ask(ctx, e, wire.Acquire, req, req.Caller)
	if err == nil {
		e.install(reply.View)
	}
	return reply, err
}
