package commits

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// orderPatience is how long a commit waits for a sync that gets nowhere.
const orderPatience = 2 * time.Second

// An orderedSync is the sync of the writes that a commit covers. The monitor's mutex guards it.
type orderedSync[T Inode[T]] struct {
	mon      *monitor.Monitor
	file     T
	session  *session.Session
	setbacks *objects.Setbacks
	done     bool
	ended    monitor.Signal
}

// startSync syncs in the background. A program's next sync of any file waits for that, and reports if it has failed.
func (c *Committer[T]) startSync(s *session.Session, n T) *orderedSync[T] {
	ctx, setbacks := objects.WatchSetbacks(c.mon.Life())
	sync, end, found := &orderedSync[T]{mon: c.mon, file: n, session: s, setbacks: setbacks}, c.log.Syncs.Begin(), n.Losses().found
	n.Entry().Pin()
	c.mon.Background(func() {
		err := sync.run(ctx)
		if err == nil && n.Losses().found != found {
			err = verifier.ErrLost // another sync has found that first
		}
		if err != nil && !c.mon.Stopped() {
			c.logger.Error("could not sync a file's writes", zap.String("path", n.Path()), zap.Uint64("inode", n.Lease().Ino()), zap.Error(err))
			c.log.Failures.Add(wire.Errorf(syscall.EIO, "the writes to %s could not be synced: %v", n.Path(), err))
			n.Losses().incomplete = true
			n.Restate()
		}
		n.Entry().Unpin()
		sync.done = true
		sync.ended.Fire()
		end()
	})
	return sync
}

// run needs no lease. So the file may be truncated meanwhile, and what is left must still be synced.
func (o *orderedSync[T]) run(ctx context.Context) error {
	for lease := o.file.Lease(); ; {
		generation := lease.Meta().Generation
		failure := o.file.SyncWritten(ctx, o.session)
		if wire.CodeOf(failure) != wire.CodeStaleGeneration {
			return failure
		}
		switch size, err := o.file.FetchSize(ctx); {
		case errors.Is(err, syscall.ESTALE), err == nil && size == 0:
			return nil
		case err != nil || lease.Meta().Generation <= generation:
			return cmp.Or(err, failure)
		}
	}
}

// await returns when the commit may go. It does if the sync fails, as in ext4, and also while a server
// is out of reach or puts the sync off: all later changes are behind it, and other clients may need those.
func (o *orderedSync[T]) await(ctx context.Context) error {
	for !o.done {
		err := o.mon.WaitFor(ctx, &o.ended, orderPatience)
		switch timedOut := errors.Is(err, monitor.ErrTimeout); {
		case timedOut && (o.setbacks.Lasting() || o.file.Stalled(o.session)):
			return nil
		case !timedOut && err != nil:
			return err
		}
	}
	return nil
}
