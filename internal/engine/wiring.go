package engine

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/atimes"
	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/filelocks"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// The types in this file give each part the interface that it has declared. Most are a
// node, an Engine or a File under another name, so that converting a pointer costs nothing
// and a part can reach only these methods.

// leaseOwner is a node as a [leases.Owner].
type leaseOwner node

func (o *leaseOwner) Fetch(ctx context.Context, req *wire.AcquireRequest) error {
	_, err := (*node)(o).fetch(ctx, req)
	return err
}

func (o *leaseOwner) Invalidate() {
	o.xattrs = nil
	o.names.Invalidate()
	o.data.Invalidate()
	(*node)(o).reweigh()
}

func (o *leaseOwner) Opens() (files, writers int)        { return o.files.Len(), o.files.Writers() }
func (o *leaseOwner) Running() bool                      { return o.files.Running() }
func (o *leaseOwner) Activate()                          { o.e.nodes.Activate((*node)(o)) }
func (o *leaseOwner) Restate()                           { (*node)(o).record() }
func (o *leaseOwner) DropNames()                         { o.names.DropNames() }
func (o *leaseOwner) LacksInline() bool                  { return o.data.LacksInline() }
func (o *leaseOwner) Path() string                       { return o.names.Path() }
func (o *leaseOwner) Size() int64                        { return o.data.Size() }
func (o *leaseOwner) WriteFailed() bool                  { return o.data.WriteFailed() }
func (o *leaseOwner) Quiesce() bool                      { return o.data.Writer.Quiesce() }
func (o *leaseOwner) PrepareCommit() *wire.CommitRequest { return o.data.Writer.PrepareCommit() }

func (o *leaseOwner) Commit(s *session.Session, req *wire.CommitRequest) error {
	return o.data.Writer.Commit(s, req)
}

func (o *leaseOwner) AwaitIntents() error {
	if o.data.Dirty() {
		return nil
	}
	return o.e.log.AwaitInode(o.e.mon.Life(), o.lease.Ino(), time.Time{})
}

// nameOwner is a node as a [names.Inode].
type nameOwner node

func (o *nameOwner) Ino() uint64                    { return o.lease.Ino() }
func (o *nameOwner) Counts(view *wire.View) bool    { return o.lease.Counts(view) }
func (o *nameOwner) IsCurrent(view *wire.View) bool { return o.lease.IsCurrent(view) }
func (o *nameOwner) Reweigh()                       { (*node)(o).reweigh() }

// dataOwner is a node as a [data.Inode].
type dataOwner node

func (o *dataOwner) Meta() *wire.Inode        { return o.lease.Meta() }
func (o *dataOwner) Held() wire.Lease         { return o.lease.Held() }
func (o *dataOwner) Changed() *monitor.Signal { return o.lease.Changed() }
func (o *dataOwner) Activate()                { o.e.nodes.Activate((*node)(o)) }
func (o *dataOwner) Restate()                 { (*node)(o).record() }
func (o *dataOwner) Reweigh()                 { (*node)(o).reweigh() }
func (o *dataOwner) GiveUp()                  { o.lease.GiveUp(wire.Lease_LEASE_HOLD) }
func (o *dataOwner) Path() string             { return o.names.Path() }

func (o *dataOwner) Fail(err error) {
	o.files.Fail(err)
	o.losses.Note(err)
	(*node)(o).record()
}

func (o *dataOwner) Access() (uint64, *wire.Inode, []*wire.Capability) {
	issuedFor, capabilities := o.lease.Credentials().Capabilities()
	return o.lease.MapVersion(), issuedFor, capabilities
}

// dataServer is an Engine as a [data.Server].
type dataServer Engine

func (d *dataServer) Commit(ctx context.Context, s *session.Session, req *wire.CommitRequest, deadline time.Time) error {
	return d.commits.Commit(ctx, s, (*commitOwner)((*Engine)(d).node(req.Ino)), req, deadline)
}

func (d *dataServer) Allow(ctx context.Context, req *wire.AllowRequest) (*wire.View, error) {
	return session.Send(ctx, d.meta, session.Priority, wire.Allow, req)
}

func (d *dataServer) Lose(s *session.Session) { d.meta.Lose(s) }

// sendAllBatches is the SendAll of [data.Client].
func (e *Engine) sendAllBatches() {
	for n := range e.nodes.Active() {
		n.data.Writer.SendOpen()
	}
}

// mapServer is an Engine as a [topology.Server].
type mapServer Engine

func (m *mapServer) Map(ctx context.Context) (*wire.ClusterMap, error) {
	return session.Send(ctx, m.meta, session.Priority, wire.GetMap, &wire.Empty{})
}

func (m *mapServer) MapSince(ctx context.Context, known uint64) (*wire.ClusterMap, error) {
	return session.Send(ctx, m.meta, session.Priority, wire.GetMapSince, &wire.MapRequest{Known: known})
}

func (m *mapServer) Status(ctx context.Context) (*wire.StatusReply, error) {
	return session.Send(ctx, m.meta, session.Priority, wire.Status, &wire.Empty{})
}

func (m *mapServer) Capacity(ctx context.Context, ino uint64) (*wire.CapacityReply, error) {
	return (*Engine)(m).Capacity(ctx, ino, nil)
}

// lockFile is a File as a [filelocks.File].
type lockFile File

func (f *lockFile) Ino() uint64                        { return f.n.lease.Ino() }
func (f *lockFile) State() (closed bool, broken error) { return f.handle.Closed(), f.handle.Broken() }
func (f *lockFile) Changed() *monitor.Signal           { return f.n.lease.Changed() }
func (f *lockFile) WriteFailed() bool                  { return f.n.data.WriteFailed() }
func (f *lockFile) Locks() *filelocks.Inode            { return &f.n.locks }

func (f *lockFile) Pin() (unpin func()) {
	f.n.entry.Pin()
	return f.n.entry.Unpin
}

// stalledFile is a node in one session as a [stall.File].
type stalledFile struct {
	n *node
	s *session.Session
}

func (f stalledFile) Releasing() bool  { return f.n.lease.Releasing() }
func (f stalledFile) CutOff() []uint32 { return f.s.CutOff() }

func (f stalledFile) Stalled(span extent.Span) bool {
	if f.n.data.Inline() {
		return false
	}
	file, err := f.n.data.Objects(f.s)
	return err == nil && f.n.e.objects.Stalled(file, span.Start, span.End)
}

func (f stalledFile) AbandonChanges(servers []uint32) {
	f.n.e.objects.AbandonChanges(f.n.lease.Ino(), servers)
}

// atimeServer is an Engine as an [atimes.Server].
type atimeServer Engine

// ReportReads comes after the intents, which may make the inodes or set their times.
func (s *atimeServer) ReportReads(ctx context.Context, reads []*wire.AccessTime) ([]*wire.AccessTime, error) {
	for _, read := range reads {
		if err := s.log.AwaitInode(ctx, read.Ino, time.Time{}); err != nil {
			return nil, err
		}
	}
	return s.meta.ReportReads(ctx, reads)
}

// atimeCache is an Engine as an [atimes.Cache].
type atimeCache Engine

func (c *atimeCache) Find(ino uint64) (*atimes.Latest, *wire.Inode) {
	if n := c.nodes.Get(ino); n != nil {
		return &n.lastRead, n.lease.Meta()
	}
	return nil, nil
}

// Moved keeps the Kernel's cache from adding to the lag of access times.
func (c *atimeCache) Moved(inos []uint64) {
	kernel := c.leases.Kernel()
	c.mon.Unlocked(func() {
		for _, ino := range inos {
			if kernel.Knows(ino) {
				kernel.DropAttrs(ino)
			}
		}
	})
}

// setIDOwner is a node as a [setid.Inode].
type setIDOwner node

func (o *setIDOwner) ModeAndGroup(ctx context.Context) (mode, gid uint32, err error) {
	attr, err := (*node)(o).attr(ctx)
	return attr.Mode, attr.GID, err
}
