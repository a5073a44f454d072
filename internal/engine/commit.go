package engine

import (
	"context"
	"iter"
	"time"

	"github.com/pfs/pfs/internal/engine/commits"
	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// commitOwner is a node as a [commits.Inode].
type commitOwner node

func (o *commitOwner) Lease() *leases.Inode           { return &o.lease }
func (o *commitOwner) Entry() *icache.Entry           { return &o.entry }
func (o *commitOwner) Losses() *commits.Losses        { return &o.losses }
func (o *commitOwner) Restate()                       { (*node)(o).record() }
func (o *commitOwner) Path() string                   { return o.names.Path() }
func (o *commitOwner) DurableAtFsync() bool           { return (*node)(o).durableAtFsync() }
func (o *commitOwner) Dirty() bool                    { return o.data.Dirty() }
func (o *commitOwner) Unsynced() bool                 { return o.data.Writer.Unsynced() }
func (o *commitOwner) Writers() int                   { return o.files.Writers() }
func (o *commitOwner) Unreported() []error            { return o.files.Unreported() }
func (o *commitOwner) Save(ctx context.Context) error { return (*node)(o).save(ctx) }

func (o *commitOwner) Stalled(s *session.Session) bool {
	return stalledFile{(*node)(o), s}.Stalled(extent.Everything)
}

func (o *commitOwner) FetchSize(ctx context.Context) (int64, error) {
	attr, err := (*node)(o).attr(ctx)
	return attr.Size, err
}

func (o *commitOwner) Sync(ctx context.Context) error {
	return (*node)(o).sync(ctx, leases.Need{Want: wire.Want_WANT_READ})
}

func (o *commitOwner) SyncWritten(ctx context.Context, s *session.Session) error {
	return o.data.Writer.SyncWritten(ctx, s)
}

func (o *commitOwner) Child(entry string) (*commitOwner, bool) {
	child, known := o.names.Find(entry)
	return (*commitOwner)(child), known
}

func (o *commitOwner) FetchChild(ctx context.Context, entry string) (*commitOwner, error) {
	reply, err := o.e.entries.Lookup(ctx, (*nameOwner)(o), entry, true)
	if err != nil || reply.Child == nil {
		return nil, err
	}
	return (*commitOwner)(o.e.node(reply.Child.Inode.Ino)), nil
}

// commitClient is an Engine as a [commits.Client].
type commitClient Engine

func (c *commitClient) All() iter.Seq[*commitOwner]    { return commitOwners(c.nodes.All()) }
func (c *commitClient) Active() iter.Seq[*commitOwner] { return commitOwners(c.nodes.Active()) }

func commitOwners(nodes iter.Seq[*node]) iter.Seq[*commitOwner] {
	return func(yield func(*commitOwner) bool) { nodes(func(n *node) bool { return yield((*commitOwner)(n)) }) }
}

func (c *commitClient) Delegate(ctx context.Context, s *session.Session, o *commitOwner, req *wire.CommitRequest) (*intents.Entry, error) {
	entry, err := c.delegate.Commit(ctx, s, (*nameOwner)(o), req)
	o.recorded.commitLogged = o.recorded.commitLogged || entry != nil
	return entry, err
}

func (c *commitClient) Send(ctx context.Context, s *session.Session, req *wire.CommitRequest, deadline time.Time) error {
	change := changeOf((*Engine)(c), wire.Commit, req, func(reply *wire.ChangeReply) {
		if reply.Subject.Busy {
			(*Engine)(c).node(req.Ino).lease.NoteShared()
		}
	})
	change.Channel = session.Priority
	_, _, err := change.SendIn(ctx, c.meta, s, deadline)
	return err
}
