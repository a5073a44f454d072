package engine

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// orderPatience is how long a commit waits for a sync that gets nowhere.
const orderPatience = 2 * time.Second

// A committer is an Engine as it takes a file's commits to the server, through the intent log or past it.
//
// Where changes are durable only at a sync, they reach the server in order, bytes included: as
// with data=ordered in ext4, a commit is sent only once the writes that it covers are synced.
type committer Engine

// commit is the Commit of [data.Server].
func (c *committer) commit(ctx context.Context, s *session.Session, n *node, req *wire.CommitRequest, deadline time.Time) error {
	n.incomplete = n.incomplete || req.Failed && n.durableAtSync()
	ordered := n.durableAtSync() && len(req.Ends) > 0 && n.data.Writer.Unsynced() && !req.Failed
	switch entry, err := c.delegate.Commit(ctx, s, (*nameOwner)(n), req); {
	case entry != nil && ordered:
		release, sync := c.log.Hold(entry), c.startSync(s, n)
		c.mon.Background(func() {
			_ = sync.await(c.mon.Life()) // it fails only once the engine has closed
			release()
		})
		return nil
	case entry != nil || err != nil:
		return err
	case ordered:
		if err := c.startSync(s, n).await(ctx); err != nil {
			return err
		}
	}
	// A recall must not wait for room, and adds only one commit for each lease.
	if c.log.Pending(req.Ino) && req.Release == nil {
		if err := c.log.AwaitRoom(ctx); err != nil {
			return err
		}
	}
	if c.log.Pending(req.Ino) && !s.Ended() {
		// The file's create goes in the same message.
		c.delegate.Begin(req)
		defer c.delegate.End(req)
		return c.log.Commit(ctx, req, n.lease.Meta(), deadline)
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

// An orderedSync is the sync of the writes that a commit covers.
type orderedSync struct {
	file     stalledFile
	setbacks *objects.Setbacks
	done     bool
	ended    monitor.Signal
}

// startSync syncs in the background. A program's next sync of any file waits for that, and reports if it has failed.
func (c *committer) startSync(s *session.Session, n *node) *orderedSync {
	ctx, setbacks := objects.WatchSetbacks(c.mon.Life())
	sync, end, losses := &orderedSync{file: stalledFile{n, s}, setbacks: setbacks}, c.log.Syncs.Begin(), n.losses
	n.entry.Pin()
	c.mon.Background(func() {
		err := n.syncWritten(ctx, s)
		if err == nil && n.losses != losses {
			err = verifier.ErrLost // another sync has found that first
		}
		if err != nil && !c.mon.Stopped() {
			c.config.Log.Error("could not sync a file's writes", zap.String("path", n.path()), zap.Uint64("inode", n.lease.Ino()), zap.Error(err))
			c.log.Failures.Add(wire.Errorf(syscall.EIO, "the writes to %s could not be synced: %v", n.path(), err))
			n.incomplete = true
		}
		n.entry.Unpin()
		sync.done = true
		sync.ended.Fire()
		end()
	})
	return sync
}

// syncWritten needs no lease. So the file may be truncated meanwhile, and what is left must still be synced.
func (n *node) syncWritten(ctx context.Context, s *session.Session) error {
	for {
		generation := n.lease.Meta().Generation
		failure := n.data.Writer.SyncWritten(ctx, s)
		if wire.CodeOf(failure) != wire.CodeStaleGeneration {
			return failure
		}
		switch attr, err := n.attr(ctx); {
		case errors.Is(err, syscall.ESTALE), err == nil && attr.Size == 0:
			return nil
		case err != nil || n.lease.Meta().Generation <= generation:
			return cmp.Or(err, failure)
		}
	}
}

// await returns when the commit may go. It does if the sync fails, as in ext4, and also while a server
// is out of reach or puts the sync off: all later changes are behind it, and other clients may need those.
func (o *orderedSync) await(ctx context.Context) error {
	for !o.done {
		err := o.file.n.e.mon.WaitFor(ctx, &o.ended, orderPatience)
		switch timedOut := errors.Is(err, monitor.ErrTimeout); {
		case timedOut && (o.setbacks.Lasting() || o.file.Stalled(extent.Everything)):
			return nil
		case !timedOut && err != nil:
			return err
		}
	}
	return nil
}
