package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// Lookup returns the inode that a name leads to.
func (e *Engine) Lookup(ctx context.Context, name Name) (Attr, error) {
	return e.lookup(ctx, name, false)
}

// lookup takes the mutex. permissionsOnly is as for getAttr.
func (e *Engine) lookup(ctx context.Context, name Name, permissionsOnly bool) (Attr, error) {
	if err := namespace.CheckName(name.Name); err != nil {
		return Attr{}, err
	}
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	if _, err := e.meta.Await(ctx); err != nil {
		return Attr{}, err
	}
	if child, known := dir.find(name.Name); known && !e.changes.Has(name.Dir, name.Name) && dir.surelyPermits(wire.RightExecute) {
		if child == nil {
			return Attr{}, syscall.ENOENT
		}
		return dir.entryAttr(ctx, name.Name, child, cachedOr(permissionsOnly))
	}
	reply, err := dir.askFor(ctx, name.Name, permissionsOnly)
	if err != nil {
		return Attr{}, err
	}
	if reply.Child == nil {
		return Attr{}, syscall.ENOENT
	}
	child, source := e.node(reply.Child.Inode.Ino), justShown
	// The reply lacks the writes to a shared file, and this client's intents in a shared folder.
	if reply.Child.Lease.Shared() || child.lease.Delegation().Shared() {
		source = cachedOr(permissionsOnly)
	}
	attr, err := dir.entryAttr(ctx, name.Name, child, source)
	if err == nil {
		dir.prefetch(ctx, reply.Cookie)
	}
	return attr, err
}

// askFor asks the server for one of a folder's entries, and caches the answer if it can.
func (n *node) askFor(ctx context.Context, entry string, permissionsOnly bool) (*wire.LookupReply, error) {
	e, name := n.e, Name{n.lease.Ino(), entry}
	err := e.log.AwaitName(ctx, name.Dir, entry, e.mon.Deadline())
	if err == nil && n.lease.Delegation().Unborn() {
		err = n.awaitIntents(ctx)
	}
	if err != nil {
		return nil, err
	}
	req := &wire.LookupRequest{Caller: &wire.Caller{}, Name: name.wire(), PermissionsOnly: permissionsOnly}
	reply, err := session.Ask(ctx, e.meta, wire.Lookup, req, req.Caller)
	if err != nil {
		return nil, err
	}
	e.install(reply.Dir)
	if reply.Child != nil {
		e.install(reply.Child).names.SetCookie(reply.Cookie)
	}
	e.recordName(reply.Dir, entry, reply.Child)
	switch {
	case reply.Reserved && !e.log.Changing(name.Dir, entry) && !e.changes.Has(name.Dir, entry):
		n.names.RecordReserved(reply.Dir, entry)
	case !reply.Reserved && reply.Child == nil && reply.Dir.Delegated && reply.Dir.Lease.Shared():
		n.lease.GiveUp(wire.Lease_LEASE_HOLD) // which frees the names that were reserved in vain
	}
	return reply, nil
}

// Peek is Lookup from the cache alone.
func (e *Engine) Peek(name Name) (Attr, bool) {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	child, _ := dir.find(name.Name)
	if child == nil || !child.lease.Held().Caches() || e.changes.Has(name.Dir, name.Name) {
		return Attr{}, false
	}
	attr := e.node(child.lease.Ino()).describe()
	attr.NameCache = attr.Cache
	return attr, attr.Cache > 0
}

// find returns what a folder's cache knows of a name: the inode, or that there is none.
func (n *node) find(entry string) (child *node, known bool) {
	found, known := n.names.Find(entry)
	return (*node)(found), known
}

// An attrSource says where the attributes of an entry's inode may come from.
type attrSource uint8

const (
	// justShown is for those that the server has just shown.
	justShown attrSource = iota
	// The others are from the cache or else the server, as for getAttr.
	allAttrs
	permissionAttrs
)

func cachedOr(permissionsOnly bool) attrSource {
	if permissionsOnly {
		return permissionAttrs
	}
	return allAttrs
}

// entryAttr returns the attributes of the inode that a folder's entry led to.
func (n *node) entryAttr(ctx context.Context, entry string, child *node, source attrSource) (attr Attr, err error) {
	child = n.e.node(child.lease.Ino())
	child.entry.Pin()
	defer child.entry.Unpin()
	if source == justShown && !child.lease.Invalidating() && child.lease.Meta() != nil && child.lease.Trusted() {
		attr = child.describe()
	} else if attr, err = child.getAttr(ctx, source == permissionAttrs); err != nil {
		return attr, err
	}
	if cached, _ := n.find(entry); cached == child && !child.lease.Releasing() {
		attr.NameCache = n.e.meta.ValidFor()
	}
	return attr, nil
}
