package engine

import (
	"context"
	"errors"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// truncate changes the size, and the other attributes with it.
func (e *Engine) truncate(ctx context.Context, n *node, f *File, c *wire.AttrChange) error {
	size := *c.Size
	switch {
	case size < 0:
		return syscall.EINVAL
	case size > wire.MaxFileSize:
		return syscall.EFBIG
	case f == nil || !f.write:
		if err := e.permit(ctx, n, wire.RightWrite); err != nil {
			return err
		}
	}
	nd := solitude
	nd.truncates = true
	return e.retryFailed(ctx, n, f, nd, func(s *session) error {
		if size >= n.size() && n.defers() && !n.edits.failed() {
			e.noteWrite(n, size)
			n.edits.setAttrs(e.describe(n), c)
			return nil
		}
		if err := e.save(ctx, n, s); err != nil {
			return err
		}
		req, empty := &wire.SetAttrRequest{Caller: &wire.Caller{}, Ino: n.ino, Change: c}, n.size() == 0
		return changeAlone(ctx, e, n, s, changeOf(e, wire.SetAttr, req, func(*wire.ChangeReply) {
			n.data = n.data[:min(size, int64(len(n.data)))]
			if empty && n.data == nil && n.inline() && n.lease.Caches() {
				n.data = []byte{}
			}
			e.dropAhead(n, everything)
		}))
	})
}

// alone runs work with an exclusive lease, and no read or write beside it.
func (e *Engine) alone(ctx context.Context, n *node, f *File, work func(*session) error) error {
	return e.retryFailed(ctx, n, f, solitude, work)
}

var solitude = need{want: wire.Want_WANT_EXCLUSIVE, content: true, solo: true}

// retryFailed runs work under a lease, and again under the next one if it finds
// that earlier writes have failed.
func (e *Engine) retryFailed(ctx context.Context, n *node, f *File, nd need, work func(*session) error) error {
	for r := new(rounds); ; {
		if err := e.nextRound(ctx, r); err != nil {
			return err
		}
		s, err := e.use(ctx, n, f, nd)
		if err != nil {
			return err
		}
		err = work(s)
		e.done(n)
		if !errors.Is(err, errFailedWrites) {
			return err
		}
	}
}

// changeAlone sends a change from within alone. The lease leaves the server no
// other client to wait for, so a recall can safely wait for the reply.
func changeAlone[Q proto.Message](ctx context.Context, e *Engine, n *node, s *session, change once[Q, *wire.ChangeReply]) error {
	change.lane = e.answers
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Reads and writes can't go on until the outcome is known.
	_, inDoubt, err := change.sendIn(e.life, e, s, time.Now().Add(e.config.Timeout))
	if inDoubt {
		e.giveUp(n, wire.Lease_LEASE_HOLD)
	}
	return err
}
