package engine

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// requestPatience is how long a change in a delegated folder waits for the client's own requests
// there. Without that wait, callers that overlap would keep each other going to the server.
const requestPatience = 20 * time.Millisecond

// A delegate answers changes of names and attributes by itself where the client's delegations
// allow that, and logs them as intents. If one of its methods returns neither a result nor an
// error, the server must be asked. The mutex guards it.
//
// An inode is never changed by an intent and by a request at once: a request first waits for the
// log, and no intent is made for what a request under way may change. So a prediction always
// starts from the inode's latest state.
type delegate struct {
	e   *Engine
	log *intents.Log
	// answered fires when a request that changes something has ended.
	answered monitor.Signal
	removals names.Removals
}

// durableAtSync reports whether changes of the inode may return before they are durable. An inode
// that has no layout goes by its folder's.
func (n *node) durableAtSync() bool {
	if in := n.lease.Meta(); in == nil || in.IsDir() || in.IsRegular() {
		return in.GetLayout().DurableAtSync()
	}
	for dir := range n.names.Links {
		return dir.lease.Meta().GetLayout().DurableAtSync()
	}
	return false
}

// mayChange reports whether an intent may change the inode now.
func (d *delegate) mayChange(n *node) bool {
	changes, in := d.e.changes, n.lease.Meta()
	switch {
	case !n.lease.Delegation().Usable() || changes.InFolder(in.Ino):
		return false
	case len(changes) == 0 || in.Ino == wire.RootIno:
		return true
	case in.IsDir() || in.Nlink == 1:
		for dir, entry := range n.names.Links {
			return !changes.Has(dir.lease.Ino(), entry)
		}
	}
	return false // a request may reach it by a name that is not cached
}

// mayUnname reports whether an intent may take a name from the inode now.
func (d *delegate) mayUnname(n *node) bool { return d.mayChange(n) && n.lease.Delegation().Alone() }

// prepare does the waiting that comes before a change of a name, and looks the name up if the
// folder is one in which that can spare a sync. What it finds out is in the cache.
func (d *delegate) prepare(ctx context.Context, dir *node, entry string) error {
	if err := namespace.CheckName(entry); err != nil {
		return err
	}
	for until := time.Now().Add(requestPatience); dir.lease.Delegation().Usable() && d.e.changes.InFolder(dir.lease.Ino()); {
		if d.e.mon.WaitFor(ctx, &d.answered, time.Until(until)) != nil {
			break
		}
	}
	if d.mayChange(dir) && !dir.lease.Delegation().Shared() {
		dir.names.RecordCount(dir.lease.Meta().Size)
	}
	if _, known := dir.find(entry); !known && dir.durableAtSync() {
		if _, err := dir.askFor(ctx, entry, true); err != nil {
			return err
		}
	}
	return d.awaitRoom(ctx)
}

// awaitRoom is the last wait before a change. The delegations are valid when it returns.
func (d *delegate) awaitRoom(ctx context.Context) error {
	if err := d.log.AwaitRoom(ctx); err != nil {
		return err
	}
	_, err := d.e.meta.Await(ctx)
	return err
}

// find returns an entry that an intent may change, with the node that it leads to.
func (d *delegate) find(dir *node, entry string) (_ namespace.Entry, child *node, ok bool) {
	child, known := dir.find(entry)
	switch {
	case !known || !d.mayChange(dir) || child != nil && !d.mayUnname(child):
		return namespace.Entry{}, nil, false
	case child == nil:
		return namespace.Entry{Dir: dir.lease.Meta()}, nil, true
	}
	return namespace.Entry{Dir: dir.lease.Meta(), Child: child.lease.Meta()}, child, true
}

// record logs an intent, and makes the cached inodes show it.
func (d *delegate) record(p *intents.Prediction, promised bool) *intents.Entry {
	for _, n := range p.Inodes {
		d.e.node(n.Ino).lease.Delegation().Predict(n)
	}
	return d.log.Append(p.Intent, promised, p.Inodes...)
}

// create returns the new inode. Unless the folder is durable only at a sync, it makes nothing but a
// file that the caller opens, whose close then waits for the intent.
func (d *delegate) create(ctx context.Context, dir *node, req *wire.CreateRequest, opens bool) (*node, error) {
	entry := string(req.Name.Name)
	allowed := func() bool { return dir.lease.Delegation().Usable() && (opens || dir.durableAtSync()) }
	if !allowed() || entry == "" || req.Layout != nil {
		return nil, nil
	}
	if _, err := dir.getXattrs(ctx); err != nil {
		return nil, err
	}
	if err := d.prepare(ctx, dir, entry); err != nil {
		return nil, err
	}
	at, _, ok := d.find(dir, entry)
	if !ok || !allowed() || !d.log.Numbers.Ready() || at.Dir.HasXattrs && dir.xattrs == nil {
		return nil, nil
	}
	birth := intents.Birth{OfDir: dir.xattrs, Numbers: &d.log.Numbers}
	if req.Mode&syscall.S_IFMT == syscall.S_IFREG {
		if birth.Like = d.log.Placements.Like(at.Dir); birth.Like == nil {
			return nil, nil
		}
	}
	p, xattrs, err := intents.Create(req, at, birth)
	if err != nil {
		return nil, err
	}
	born := p.Inodes[0]
	n := d.e.node(born.Ino)
	if n.lease.Delegation().Adopt(born); born.HasXattrs {
		n.xattrs = xattrs
	}
	if born.IsDir() {
		n.names.RecordEmpty()
	}
	d.record(p, dir.durableAtSync())
	dir.names.Put(entry, &n.names)
	n.names.SetCookie(wire.FirstCookie + dir.lease.Meta().Version)
	return n, nil
}

// learn takes from the server's answer to a create what later intents need.
func (d *delegate) learn(req *wire.CreateRequest, reply *wire.ChangeReply) {
	d.log.Numbers.Add(reply.Loan)
	if reply.Dir.Delegated || reply.Subject.Delegated {
		d.log.Numbers.Resume()
	}
	if req.Layout == nil && reply.Subject.Inode.IsRegular() {
		d.log.Placements.Learn(reply.Dir.Inode, reply.Subject.Inode)
	}
}

func (d *delegate) link(ctx context.Context, dir *node, req *wire.LinkRequest) (done bool, _ error) {
	entry := string(req.Name.Name)
	if !dir.lease.Delegation().Usable() || !dir.durableAtSync() {
		return false, nil
	}
	if err := d.prepare(ctx, dir, entry); err != nil {
		return false, err
	}
	n := d.e.node(req.Ino)
	at, _, ok := d.find(dir, entry)
	if !ok || !dir.durableAtSync() || !d.mayChange(n) || !n.names.Named() {
		return false, nil
	}
	p, err := intents.Link(req, n.lease.Meta(), at)
	if err != nil {
		return false, err
	}
	d.record(p, true)
	dir.names.Put(entry, &n.names)
	return true, nil
}

func (d *delegate) remove(ctx context.Context, dir *node, req *wire.RemoveRequest) (done bool, _ error) {
	entry := string(req.Name.Name)
	if d.e.hasUser || !dir.durableAtSync() || dir.lease.Held() <= wire.Lease_LEASE_HOLD {
		return false, nil
	}
	if err := d.prepare(ctx, dir, entry); err != nil {
		return false, err
	}
	if err := d.fetchForRemoval(ctx, dir, entry); err != nil {
		return false, err
	}
	at, _, ok := d.find(dir, entry)
	if !ok || !dir.durableAtSync() {
		return false, nil
	}
	p, err := intents.Remove(req, at)
	if err != nil {
		return false, err
	}
	d.record(p, true)
	dir.names.Delete(entry, !dir.lease.Delegation().Shared())
	return true, nil
}

// fetchForRemoval asks for the delegations of an entry and of those that follow it, if the client
// lacks them and a program is removing one name after another.
func (d *delegate) fetchForRemoval(ctx context.Context, dir *node, entry string) error {
	child, _ := dir.find(entry)
	if _, _, ok := d.find(dir, entry); ok || child == nil || child.names.Cookie() == 0 || !dir.lease.Held().Caches() {
		return nil
	}
	stride := d.removals.Next(time.Now())
	if stride == 0 {
		return nil
	}
	// If this fails, so does the removal, with the error that it should have.
	_, _ = dir.fetchPage(ctx, &wire.ReadDirRequest{After: child.names.Cookie() - 1, Limit: stride, ForRemoval: true})
	if _, _, ok := d.find(dir, entry); !ok {
		d.removals.InVain()
	}
	return d.awaitRoom(ctx)
}

// rename returns the inode that it has moved, and the one that had the new name, or 0.
func (d *delegate) rename(ctx context.Context, fromDir, toDir *node, req *wire.RenameRequest) (moved, other uint64, _ error) {
	oldName, newName := string(req.From.Name), string(req.To.Name)
	allowed := func() bool {
		return fromDir.lease.Delegation().Usable() && toDir.lease.Delegation().Usable() && fromDir.durableAtSync() && toDir.durableAtSync()
	}
	if !allowed() {
		return 0, 0, nil
	}
	if err := d.prepare(ctx, fromDir, oldName); err != nil {
		return 0, 0, err
	}
	if err := d.prepare(ctx, toDir, newName); err != nil {
		return 0, 0, err
	}
	from, n, knowsFrom := d.find(fromDir, oldName)
	to, _, knowsTo := d.find(toDir, newName)
	if !knowsFrom || !knowsTo || !allowed() || !intents.IsPlainRename(req, from, to) {
		return 0, 0, nil
	}
	p, err := intents.Rename(req, from, to)
	if err != nil {
		return 0, 0, err
	}
	d.record(p, true)
	fromDir.names.Delete(oldName, !fromDir.lease.Delegation().Shared())
	toDir.names.Put(newName, &n.names)
	return from.Child.Ino, to.Child.GetIno(), nil
}

// setAttr makes a change that has no size. With xattrs, only the server works out all its effects.
func (d *delegate) setAttr(ctx context.Context, n *node, req *wire.SetAttrRequest) (done bool, _ error) {
	allowed := func() bool {
		return d.mayChange(n) && !n.lease.Delegation().Shared() && n.durableAtSync() && !n.lease.Meta().HasXattrs && !n.data.Dirty()
	}
	if !allowed() {
		return false, nil
	}
	if err := d.awaitRoom(ctx); err != nil || !allowed() {
		return false, err
	}
	p, err := intents.SetAttr(req, n.lease.Meta())
	if err == nil {
		d.record(p, true)
	}
	return err == nil, err
}
