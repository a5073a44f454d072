package engine

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/delegate"
	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// The types in this file connect the parts that change and fetch names, as those in wiring.go do the others.

// These make a nameOwner a [delegate.Inode] and an [entries.Inode].
func (o *nameOwner) Entry() *icache.Entry           { return &o.entry }
func (o *nameOwner) Lease() *leases.Inode           { return &o.lease }
func (o *nameOwner) Names() *names.Node[*nameOwner] { return &o.names }
func (o *nameOwner) Xattrs() *wire.Xattrs           { return o.xattrs }
func (o *nameOwner) SetXattrs(xattrs *wire.Xattrs)  { o.xattrs = xattrs }
func (o *nameOwner) Dirty() bool                    { return o.data.Dirty() }

func (o *nameOwner) AwaitIntents(ctx context.Context) error { return (*node)(o).awaitIntents(ctx) }

func (o *nameOwner) FetchXattrs(ctx context.Context) error {
	_, err := (*node)(o).getXattrs(ctx)
	return err
}

func (o *nameOwner) FetchEntry(ctx context.Context, entry string) error {
	_, err := o.e.entries.Lookup(ctx, o, entry, true)
	return err
}

func (o *nameOwner) FetchPage(ctx context.Context, req *wire.ReadDirRequest) error {
	_, err := o.e.entries.ReadDir(ctx, o, req)
	return err
}

func (n *node) durableAtFsync() bool { return delegate.DurableAtFsync((*nameOwner)(n)) }

// intentCache is an Engine as a [delegate.Client] and an [entries.Client], and as an [intents.Server] and [intents.Cache].
type intentCache Engine

func (c *intentCache) Inode(ino uint64) *nameOwner { return (*nameOwner)((*Engine)(c).node(ino)) }
func (c *intentCache) Install(view *wire.View) *nameOwner {
	return (*nameOwner)((*Engine)(c).install(view))
}
func (c *intentCache) Await(ctx context.Context) (*session.Session, error) { return c.meta.Await(ctx) }
func (c *intentCache) Current() *session.Session                           { return c.meta.Current() }

func (c *intentCache) Lookup(ctx context.Context, req *wire.LookupRequest) (*wire.LookupReply, error) {
	return session.Ask(ctx, c.meta, wire.Lookup, req, req.Caller)
}

func (c *intentCache) ReadDir(ctx context.Context, req *wire.ReadDirRequest) (*wire.ReadDirReply, error) {
	return session.Ask(ctx, c.meta, wire.ReadDir, req, req.Caller)
}

func (c *intentCache) ApplyIntents(ctx context.Context, s *session.Session, req *wire.ApplyIntentsRequest, deadline time.Time) (*wire.ApplyIntentsReply, error) {
	return c.meta.ApplyIntents(ctx, s, req, deadline)
}

func (c *intentCache) Pin(ino uint64) {
	n := c.nodes.Get(ino)
	n.entry.Pin()
	n.recorded.logged = true
	n.record()
}

func (c *intentCache) Unpin(ino uint64) {
	n := c.nodes.Get(ino)
	n.entry.Unpin()
	n.recorded.logged, n.recorded.commitLogged = false, false
	n.record()
}

func (c *intentCache) Predict(ino uint64, n *wire.Inode) {
	c.nodes.Get(ino).lease.Delegation().Predict(n)
}

func (c *intentCache) LoseContent(ino uint64) {
	if n := c.nodes.Get(ino); n.lease.Meta().IsRegular() {
		n.files.Break(session.ErrEvicted)
		n.losses.Note(session.ErrEvicted)
	}
}

func (c *intentCache) Show(view *wire.View) {
	n := (*Engine)(c).install(view)
	n.lease.Delegation().RaiseMapVersion(view.MapVersion)
	if view.Inode.IsDir() {
		n.names.RecordVersion(view.Inode.Version)
	}
	if view.Busy {
		n.lease.NoteShared()
	}
}

// awaitIntents returns once the server has the changes of the inode that the client has answered so far.
func (n *node) awaitIntents(ctx context.Context) error {
	if log, ino := n.e.log, n.lease.Ino(); log.Pending(ino) {
		return log.AwaitInode(ctx, ino, n.e.mon.Deadline())
	}
	return nil
}
