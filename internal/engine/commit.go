package engine

import (
	"context"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// A committer is an Engine as it takes a file's commits to the server, through the intent log or past it.
//
// Where changes are durable only at a sync, they reach the server in order, bytes included: as
// with data=ordered in ext4, a commit is sent only once the writes that it covers are synced.
type committer Engine

// commit is the Commit of [data.Server].
func (c *committer) commit(ctx context.Context, s *session.Session, n *node, req *wire.CommitRequest, deadline time.Time) error {
	ordered := n.durableAtSync() && len(req.Ends) > 0 && n.data.Writer.Unsynced()
	switch entry, err := c.delegate.Commit(ctx, s, (*nameOwner)(n), req); {
	case entry != nil && ordered:
		release := c.log.Hold(entry)
		c.mon.Background(func() {
			c.syncWrites(c.mon.Life(), s, n)
			release()
		})
		return nil
	case entry != nil || err != nil:
		return err
	case ordered:
		if c.syncWrites(ctx, s, n); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if c.log.Pending(req.Ino) && !s.Ended() {
		// The file's create goes in the same message.
		c.delegate.Begin(req)
		defer c.delegate.End(req)
		intent := &wire.Intent{Time: time.Now().UnixNano(), Change: &wire.Intent_Commit{Commit: req}}
		return c.log.Await(ctx, c.log.Append(intent, false, n.lease.Meta()), deadline)
	}
	change := changeOf((*Engine)(c), wire.Commit, req, func(reply *wire.ChangeReply) {
		if reply.Subject.Busy {
			(*Engine)(c).node(req.Ino).lease.NoteShared()
		}
	})
	change.Channel = session.Priority
	_, _, err := change.SendIn(ctx, c.meta, s, deadline)
	return err
}

// syncWrites syncs what a commit covers. If that fails the commit goes ahead, as ext4's does, since
// the changes behind it must not wait for ever. The next sync of any file then reports the failure.
func (c *committer) syncWrites(ctx context.Context, s *session.Session, n *node) {
	if s.Ended() {
		return
	}
	if err := n.data.Writer.SyncWritten(ctx, s); err != nil && ctx.Err() == nil && !s.Ended() {
		c.config.Log.Error("could not sync a file's writes", zap.String("path", n.path()), zap.Uint64("inode", n.lease.Ino()), zap.Error(err))
		c.log.Failures.Add(wire.Errorf(syscall.EIO, "the writes to %s could not be synced: %v", n.path(), err))
		n.incomplete = true
	}
}

var errIncomplete = wire.Errorf(syscall.EIO, "the file may have lost writes, so it may not replace another: write it again")

// saveForRename makes sure that the file with that name is whole before it can replace another.
func (c *committer) saveForRename(ctx context.Context, dir *node, entry string) error {
	n, known := dir.find(entry)
	if !known {
		reply, err := dir.askFor(ctx, entry, true)
		if err != nil || reply.Child == nil {
			return err
		}
		n = (*Engine)(c).node(reply.Child.Inode.Ino)
	}
	if n == nil {
		return nil
	}
	n.entry.Pin()
	defer n.entry.Unpin()
	if err := n.save(ctx); err != nil {
		return err
	}
	if n.data.Writer.Unsynced() {
		if err := n.sync(ctx, leases.Need{Want: wire.Want_WANT_READ}); err != nil {
			return err
		}
	}
	if n.incomplete {
		return errIncomplete
	}
	return nil
}
