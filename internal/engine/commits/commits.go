// Package commits takes a file's commits to the metadata server, through the intent log or past it,
// and knows which files may have lost writes.
//
// Where changes are durable only at a sync, they reach the server in order, bytes included: as
// with data=ordered in ext4, a commit is sent only once the writes that it covers are synced.
package commits

import (
	"context"
	"errors"
	"iter"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/wire"
)

// Losses is what is known of one file's lost writes. The monitor's mutex guards it, and the zero
// value is that of a whole file.
type Losses struct {
	// incomplete is set if the file may have lost writes since it was last emptied, maybe with no
	// open file left to report that.
	incomplete bool
	// found counts the syncs that have found writes lost.
	found uint32
}

// Note records that writes may be lost, and why.
func (l *Losses) Note(cause error) {
	if l.incomplete = true; errors.Is(cause, verifier.ErrLost) {
		l.found++
	}
}

// Incomplete reports whether the file may have lost writes since it was last emptied.
func (l *Losses) Incomplete() bool { return l.incomplete }

// Emptied records that the file was truncated to nothing, which makes it whole again.
func (l *Losses) Emptied() { l.incomplete = false }

// An Inode is a cached inode, whose own type is T. Its methods that take a context may let go of the mutex.
type Inode[T any] interface {
	comparable
	Lease() *leases.Inode
	Entry() *icache.Entry
	// Losses returns the file's own, and Restate follows a change of them.
	Losses() *Losses
	Restate()
	// Path names the file for a person.
	Path() string
	// DurableAtFsync reports whether its changes may return before they are durable.
	DurableAtFsync() bool
	// Dirty reports whether it has changes that are not committed, and Unsynced whether it has
	// writes that no sync has verified.
	Dirty() bool
	Unsynced() bool
	// Stalled reports whether any of its I/O servers is out of reach.
	Stalled(*session.Session) bool
	// Writers counts its files that are open for writing, and Unreported has what they have yet to report.
	Writers() int
	Unreported() []error
	// FetchSize brings the inode up to date.
	FetchSize(context.Context) (int64, error)
	// Save commits the changes, and Sync syncs them first. SyncWritten only syncs, and needs no lease.
	Save(context.Context) error
	Sync(context.Context) error
	SyncWritten(context.Context, *session.Session) error
	// Child returns what a folder's cache knows of a name, and FetchChild what the server
	// does. A name that is missing gives the zero T.
	Child(entry string) (child T, known bool)
	FetchChild(ctx context.Context, entry string) (T, error)
}

// A Client is the rest of the engine.
type Client[T any] interface {
	// All yields the cached inodes, and Active those that may be open or have a write lease.
	All() iter.Seq[T]
	Active() iter.Seq[T]
	// Delegate logs a commit that the client may answer by itself. For another it returns nil.
	Delegate(context.Context, *session.Session, T, *wire.CommitRequest) (*intents.Entry, error)
	// Send sends a commit past the log, and installs the new inode.
	Send(ctx context.Context, s *session.Session, req *wire.CommitRequest, deadline time.Time) error
}

// A Committer has one client's commits. The monitor's mutex guards it, and its methods let go of that.
//
//   - No commit of a file overtakes that file's intents.
//   - A commit that is durable only at a sync waits for the sync of its writes, unless that fails
//     or gets nowhere. A failure is reported by the client's next sync of any file.
type Committer[T Inode[T]] struct {
	mon      *monitor.Monitor
	client   Client[T]
	log      *intents.Log
	requests session.Tracker
	logger   *zap.Logger
}

// New returns a Committer that tells requests of the commits which wait in the log for an answer.
func New[T Inode[T]](mon *monitor.Monitor, client Client[T], log *intents.Log, requests session.Tracker, logger *zap.Logger) *Committer[T] {
	return &Committer[T]{mon: mon, client: client, log: log, requests: requests, logger: logger}
}

// Commit records changes of a file that were prepared in session s. A zero deadline means none.
func (c *Committer[T]) Commit(ctx context.Context, s *session.Session, n T, req *wire.CommitRequest, deadline time.Time) error {
	if req.Failed && n.DurableAtFsync() {
		n.Losses().incomplete = true
		n.Restate()
	}
	ordered := n.DurableAtFsync() && len(req.Ends) > 0 && n.Unsynced() && !req.Failed
	switch entry, err := c.client.Delegate(ctx, s, n, req); {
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
		c.requests.Begin(req)
		defer c.requests.End(req)
		return c.log.Commit(ctx, req, n.Lease().Meta(), deadline)
	}
	return c.client.Send(ctx, s, req, deadline)
}
