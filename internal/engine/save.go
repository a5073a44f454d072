package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// errFailedWrites means that the lease is being given up because a write failed.
// The open files have the cause. What was being done can be tried again.
var errFailedWrites = errors.New("an earlier write failed")

// quiet sends what is buffered, and reports whether all of it has arrived and no
// commit is under way.
func (e *Engine) quiet(n *node) bool {
	if n.edits == nil {
		return true
	}
	e.sendOpen(n)
	return len(n.edits.flying) == 0 && !n.edits.saving
}

// draft returns a commit of the edits as they are now, or nil if there are none.
func (e *Engine) draft(n *node) *wire.CommitRequest {
	ed := n.edits
	if ed == nil {
		return nil
	}
	req := &wire.CommitRequest{
		Caller: &wire.Caller{}, Ino: n.ino, Ctime: ed.ctime, Ends: ed.ends, Used: ed.used, Spilled: ed.spilled, Failed: ed.unsure,
		Change: &wire.AttrChange{Mode: ed.mode, Uid: ed.uid, Gid: ed.gid, Atime: ed.atime, Mtime: ed.mtime},
	}
	if size := min(n.size(), ed.lostFrom); size > n.inode.Size {
		req.Change.Size = &size
	}
	if ed.data && !ed.spilled {
		req.Data = slices.Clone(n.data)
	}
	return req
}

// commit sends a draft of edits that nothing has been added to since.
func (e *Engine) commit(ctx context.Context, n *node, s *session, req *wire.CommitRequest, deadline time.Time) error {
	ed := n.edits
	err := e.sendCommit(ctx, s, req, deadline)
	if err == nil && n.edits == ed {
		n.edits = nil
	}
	return err
}

func (e *Engine) sendCommit(ctx context.Context, s *session, req *wire.CommitRequest, deadline time.Time) error {
	change := changeOf(e, wire.Commit, req, func(reply *wire.ChangeReply) {
		if reply.Subject.Busy {
			e.node(req.Ino).sharedAt = time.Now()
		}
	})
	change.lane = e.answers
	_, _, err := change.sendIn(ctx, e, s, deadline)
	return err
}

// save makes the edits so far durable at the metadata server, once their bytes
// have reached the I/O servers. Writes may go on meanwhile. The caller is a user.
func (e *Engine) save(ctx context.Context, n *node, s *session) error {
	for n.edits != nil && n.edits.saving {
		if err := e.wait(ctx, &n.changed); err != nil {
			return err
		}
	}
	ed := n.edits
	if ed == nil {
		return nil
	}
	ed.saving, ed.since = true, time.Time{}
	defer func() {
		ed.saving = false
		n.changed.fire()
	}()
	// The size is taken first, so that it covers no byte that is still on its way.
	req, count := e.draft(n), ed.count
	err := e.drain(ctx, n, everything)
	switch {
	case err != nil:
	case n.edits != ed:
		return errEvicted
	case ed.unsure:
		return errFailedWrites
	default:
		if len(ed.flying) == 0 && ed.open == nil {
			req, count = e.draft(n), ed.count
		}
		req.Ends, req.Used = ed.ends, ed.used
		err = e.sendCommit(ctx, s, req, time.Now().Add(e.config.Timeout))
	}
	if err != nil {
		ed.since = time.Now()
		return err
	}
	ed.forgetAttrs(req.Change)
	if n.edits == ed && ed.count == count && len(ed.flying) == 0 {
		n.edits = nil
	}
	return nil
}

// saveNow is save for a caller that is not a user.
func (e *Engine) saveNow(ctx context.Context, n *node) error {
	for r := new(rounds); n.edits != nil; {
		if n.yield != nil {
			if err := e.awaitYield(ctx, n); err != nil {
				return err
			}
			continue
		}
		n.users++
		err := e.save(ctx, n, e.session)
		e.done(n)
		if !errors.Is(err, errFailedWrites) {
			return err
		}
		e.giveUp(n, wire.Lease_LEASE_HOLD)
		if err := e.nextRound(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// saveSoon saves in the background. If that fails the edits stay, for the next
// fsync or close to try again and report.
func (e *Engine) saveSoon(n *node) {
	n.edits.since = time.Time{}
	n.refs++
	e.background(func() {
		_ = e.saveNow(e.life, n)
		n.refs--
	})
}
