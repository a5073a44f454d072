// Package delegate answers changes of names and attributes in the client, where its delegations
// allow that. It checks the leases and the cached names, has package intents predict and log the
// change, and makes the cache show it.
//
// An inode is never changed by an intent and by a request at once: a request first waits for the
// log, and no intent is made for what a request under way may change. So a prediction always
// starts from the inode's latest state.
package delegate

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// requestPatience is how long a change in a delegated folder waits for the client's own requests
// there. Without that wait, callers that overlap would keep each other going to the server.
const requestPatience = 20 * time.Millisecond

// An Inode is a cached inode, whose own type is T. Its methods that take a context may let go of the mutex.
type Inode[T names.Inode] interface {
	comparable
	names.Inode
	Lease() *leases.Inode
	Names() *names.Node[T]
	// Xattrs returns nil unless they are cached.
	Xattrs() *wire.Xattrs
	SetXattrs(*wire.Xattrs)
	// Dirty reports whether a file has changes that are neither committed nor logged.
	Dirty() bool
	// These ask the server, and put what they can of its answer in the cache.
	FetchXattrs(context.Context) error
	FetchEntry(ctx context.Context, entry string) error
	FetchPage(context.Context, *wire.ReadDirRequest) error
}

// A Client is the rest of the engine.
type Client[T any] interface {
	// Inode returns one that stays in the cache until the mutex is let go.
	Inode(ino uint64) T
	// Await returns once the session is known to be valid.
	Await(context.Context) (*session.Session, error)
	// Current returns nil between two sessions.
	Current() *session.Session
}

// A Delegate makes one client's intents. If a change returns neither a result nor an error, the
// server must be asked. The monitor's mutex guards it.
//
// It is also the client's [session.Tracker], and so knows of the requests under way.
type Delegate[T Inode[T]] struct {
	mon     *monitor.Monitor
	client  Client[T]
	log     *intents.Log
	changes names.Changes
	// answered fires when a request has left changes.
	answered monitor.Signal
	removals names.Removals
}

// New returns a Delegate that keeps changes up to date.
func New[T Inode[T]](mon *monitor.Monitor, client Client[T], log *intents.Log, changes names.Changes) *Delegate[T] {
	return &Delegate[T]{mon: mon, client: client, log: log, changes: changes}
}

// Begin notes a request that is about to be sent.
func (d *Delegate[T]) Begin(req proto.Message) { d.changes.Begin(req) }

// End undoes Begin once the outcome is known.
func (d *Delegate[T]) End(req proto.Message) {
	d.changes.End(req)
	d.answered.Fire()
}

// AwaitEarlier puts a request behind all intents so far.
func (d *Delegate[T]) AwaitEarlier(ctx context.Context, deadline time.Time) error {
	return d.log.Flush(ctx, deadline)
}

// DurableAtFsync reports whether changes of an inode may return before they are durable. One that
// has no layout goes by its folder's.
func DurableAtFsync[T Inode[T]](n T) bool {
	if in := n.Lease().Meta(); in == nil || in.IsDir() || in.IsRegular() {
		return in.GetLayout().DurableAtFsync()
	}
	dir, _, named := n.Names().FirstLink()
	return named && DurableAtFsync(dir)
}

func usable[T Inode[T]](n T) bool { return n.Lease().Delegation().Usable() }
func shared[T Inode[T]](n T) bool { return n.Lease().Delegation().Shared() }

// logsAll reports whether the client may answer any kind of change of the inode, as things stand.
func logsAll[T Inode[T]](n T) bool { return usable(n) && DurableAtFsync(n) }

// mayChange reports whether an intent may change the inode now.
func (d *Delegate[T]) mayChange(n T) bool {
	switch in := n.Lease().Meta(); {
	case !usable(n) || d.changes.InFolder(in.Ino):
		return false
	case len(d.changes) == 0 || in.Ino == wire.RootIno:
		return true
	default:
		// A request may reach the inode by any name that is not cached.
		dir, entry, named := n.Names().FirstLink()
		return named && (in.IsDir() || in.Nlink == 1) && !d.changes.Has(dir.Lease().Ino(), entry)
	}
}

// prepare does the waiting that comes before a change of a name, and looks the name up if the
// folder is one in which that can spare a sync.
func (d *Delegate[T]) prepare(ctx context.Context, dir T, entry string) error {
	if err := namespace.CheckName(entry); err != nil {
		return err
	}
	for until := time.Now().Add(requestPatience); usable(dir) && d.changes.InFolder(dir.Lease().Ino()); {
		if d.mon.WaitFor(ctx, &d.answered, time.Until(until)) != nil {
			break
		}
	}
	if d.mayChange(dir) && !shared(dir) {
		dir.Names().RecordCount(dir.Lease().Meta().Size)
	}
	if _, known := dir.Names().Find(entry); !known && DurableAtFsync(dir) {
		if err := dir.FetchEntry(ctx, entry); err != nil {
			return err
		}
	}
	return d.awaitRoom(ctx)
}

// awaitRoom is the last wait before a change. The delegations are valid when it returns.
func (d *Delegate[T]) awaitRoom(ctx context.Context) error {
	if err := d.log.AwaitRoom(ctx); err != nil {
		return err
	}
	_, err := d.client.Await(ctx)
	return err
}

// find returns an entry that an intent may change, with the inode that it leads to, if any.
func (d *Delegate[T]) find(dir T, entry string) (_ namespace.Entry, child T, ok bool) {
	var none T
	child, known := dir.Names().Find(entry)
	switch {
	case !known || !d.mayChange(dir):
	case child == none:
		return namespace.Entry{Dir: dir.Lease().Meta()}, none, true
	case d.mayChange(child) && child.Lease().Delegation().Sole():
		return namespace.Entry{Dir: dir.Lease().Meta(), Child: child.Lease().Meta()}, child, true
	}
	return namespace.Entry{}, none, false
}
