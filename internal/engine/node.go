package engine

import (
	"context"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/atimes"
	"github.com/pfs/pfs/internal/engine/commits"
	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/filelocks"
	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/kernelsize"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/engine/openfiles"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/stall"
	"github.com/pfs/pfs/internal/wire"
)

// nodeWeight is about the memory that a node takes, with its inode and its name.
const nodeWeight = 900

// A node is a cached inode. It holds each part's state for that inode, so that one
// allocation and one lookup serve them all. The mutex guards it. A node stays in the
// cache while it is pinned, open or its lease is in use, and else until the mutex is let go.
type node struct {
	e *Engine

	entry  icache.Entry
	lease  leases.Inode
	names  names.Node[*nameOwner]
	files  openfiles.Set
	locks  filelocks.Inode
	data   data.File
	reads  stall.Reads
	xattrs *wire.Xattrs // of the lease's version of the inode; nil if not known

	lastRead atimes.Latest
	told     kernelsize.Told
	losses   commits.Losses
	recorded recorded
}

// node returns the inode's node, which stays until the mutex is let go.
func (e *Engine) node(ino uint64) *node {
	n := e.nodes.Get(ino)
	if n == nil {
		n = &node{e: e}
		e.leases.Init(&n.lease, ino, (*leaseOwner)(n))
		n.names.Init((*nameOwner)(n))
		n.data.Init(e.data, (*dataOwner)(n))
		e.nodes.Add(ino, n, &n.entry)
		n.reweigh()
	}
	e.nodes.Touch(&n.entry)
	return n
}

// enter takes the mutex and returns the inode's node, which stays until leave.
func (e *Engine) enter(ino uint64) *node {
	e.mon.Lock()
	n := e.node(ino)
	n.entry.Pin()
	return n
}

func (e *Engine) leave(n *node) {
	n.entry.Unpin()
	e.mon.Unlock()
}

var (
	errWentBack = wire.Errorf(syscall.EIO, "the metadata was restored from before the file's latest changes: open the file again")
	errReplaced = wire.Errorf(syscall.ESTALE, "the metadata has gone back in time, and the inode is now another file")
)

// install takes a view from the server into the cache. Every view comes in this way.
func (e *Engine) install(view *wire.View) *node {
	n := e.node(view.Inode.Ino)
	delegated := n.lease.Delegation().Usable()
	u := n.lease.Install(view, n.entry.UsedAt())
	if u.Replaced {
		n.files.Break(errReplaced)
		n.record()
	} else if u.WentBack {
		// A writer whose earlier writes have been undone must not go on, or zeros
		// would stand in for them.
		n.files.BreakWriters(errWentBack)
		n.record()
	}
	// Under a delegation only this client's requests change the xattrs.
	if u.NewMeta && !delegated {
		n.xattrs = nil
	}
	if in := n.lease.Meta(); view.Inode.Version == in.Version && view.Inode.Atime > in.Atime {
		n.lastRead.Learn(in, in.Version, view.Inode.Atime)
	}
	n.data.Install(view, data.Update{NewMeta: u.NewMeta, Granted: u.Granted, NewGrant: u.NewGrant})
	return n
}

// fetch asks the server about the inode.
func (n *node) fetch(ctx context.Context, req *wire.AcquireRequest) (*wire.AcquireReply, error) {
	req.Caller, req.Ino = &wire.Caller{}, n.lease.Ino()
	if !req.PermissionsOnly || !n.lease.Delegation().Shared() {
		if err := n.awaitIntents(ctx); err != nil {
			return nil, err
		}
	}
	reply, err := session.Ask(ctx, n.e.meta, wire.Acquire, req, req.Caller)
	if err == nil {
		n.e.install(reply.View)
	}
	return reply, err
}

// changeOf returns a change of the namespace. Before then runs, the reply's
// views are in the cache.
func changeOf[Q interface {
	proto.Message
	GetCaller() *wire.Caller
}](e *Engine, m wire.Method[Q, *wire.ChangeReply], req Q, then func(*wire.ChangeReply)) session.Change[Q, *wire.ChangeReply] {
	apply := func(reply *wire.ChangeReply) {
		for _, view := range []*wire.View{reply.Subject, reply.Dir, reply.ToDir, reply.Other, reply.Whiteout} {
			if view != nil {
				e.install(view)
			}
		}
		e.node(reply.Subject.Inode.Ino).xattrs = nil
		if then != nil {
			then(reply)
		}
	}
	return session.Change[Q, *wire.ChangeReply]{Channel: session.Ordinary, Method: m, Request: req, Caller: req.GetCaller(), Apply: apply, Resolved: e.dropAttrs}
}

// dropAttrs follows a change that was carried out after its caller had given up, and of which
// the Kernel therefore knows nothing. reply is nil if it was not carried out.
func (e *Engine) dropAttrs(reply *wire.ChangeReply) {
	for _, view := range []*wire.View{reply.GetSubject(), reply.GetDir(), reply.GetToDir(), reply.GetOther()} {
		if view != nil {
			e.leases.DropAttrs(view.Inode.Ino)
		}
	}
}

// reweigh counts the node's memory anew.
func (n *node) reweigh() {
	weight := int64(nodeWeight+len(n.lease.Meta().GetTarget())) + n.data.Weight() + n.names.Weight()
	for _, x := range n.xattrs.GetList() {
		weight += int64(len(x.Name) + len(x.Value))
	}
	if full := n.e.nodes.SetWeight(&n.entry, weight); full {
		n.e.sweeper.EvictSoon()
	}
}
