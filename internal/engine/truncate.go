package engine

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// truncate changes the size, and the other attributes with it. f may be nil.
func (n *node) truncate(ctx context.Context, f *File, c *wire.AttrChange) error {
	size := *c.Size
	switch {
	case size < 0:
		return syscall.EINVAL
	case size > wire.MaxFileSize:
		return syscall.EFBIG
	case f == nil || !f.handle.Writes():
		if err := n.permit(ctx, wire.RightWrite, 0); err != nil {
			return err
		}
	}
	if size == 0 && n.lease.Meta().GetParity() != nil {
		// The lease would have all the bytes copied first. It does wait for a program that has just ended.
		req := &wire.SetAttrRequest{Caller: &wire.Caller{}, Ino: n.lease.Ino(), Change: c, OnlyWithParity: true}
		change := changeOf(n.e, wire.SetAttr, req, nil)
		if f != nil {
			change.Check = f.handle.Usable
		}
		if _, err := change.Send(ctx, n.e.meta); err != nil && !errors.Is(err, syscall.ETXTBSY) {
			return err
		}
	}
	nd := needAlone(f)
	nd.Truncates = true
	return n.alone(ctx, nd, func(s *session.Session) error {
		if size > n.data.Size() {
			if err := n.checkEnd(ctx, s, size); err != nil {
				return err
			}
		}
		if size >= n.data.Size() && n.defersAttrs() && !n.data.WriteFailed() {
			n.data.Extend(c)
			return nil
		}
		if err := n.data.Writer.Save(ctx, s); err != nil {
			return err
		}
		req, empty := &wire.SetAttrRequest{Caller: &wire.Caller{}, Ino: n.lease.Ino(), Change: c}, n.data.Size() == 0
		return changeAlone(ctx, n, s, changeOf(n.e, wire.SetAttr, req, func(*wire.ChangeReply) { n.data.Truncated(size, empty) }))
	})
}

// needAlone asks for an exclusive lease, and no read or write beside the call. f may be nil.
func needAlone(f *File) leases.Need {
	nd := leases.Need{Want: wire.Want_WANT_EXCLUSIVE, Inline: true, Alone: true}
	if f != nil {
		nd.File, nd.Upkeep = &f.handle, f.upkeep
	}
	return nd
}

// alone runs work with a need from needAlone, and again under the next lease if it finds
// that earlier writes have failed, or is not ready.
func (n *node) alone(ctx context.Context, nd leases.Need, work func(*session.Session) error) error {
	for r := new(monitor.Retries); ; {
		if err := n.e.mon.Backoff(ctx, r); err != nil {
			return err
		}
		s, err := n.lease.Use(ctx, nd)
		if err != nil {
			return err
		}
		err = work(s)
		n.lease.Done()
		if !errors.Is(err, data.ErrFailedWrites) && !errors.Is(err, errNotReady) {
			return err
		}
	}
}

// changeAlone sends a change from within alone. The lease leaves the server no
// other client to wait for, so a recall can safely wait for the reply.
func changeAlone[Q proto.Message](ctx context.Context, n *node, s *session.Session, change session.Change[Q, *wire.ChangeReply]) error {
	change.Channel = session.Priority
	dropAttrs := change.Resolved
	change.Resolved = func(reply *wire.ChangeReply) {
		n.lease.Done()
		n.entry.Unpin()
		dropAttrs(reply)
	}
	_, unknown, err := change.SendIn(ctx, n.e.meta, s, n.e.mon.Deadline())
	if unknown {
		// No client's reads and writes can go on until the outcome is known.
		n.entry.Pin()
		n.lease.UseHeld()
		n.lease.GiveUp(wire.Lease_LEASE_HOLD)
	}
	return err
}
