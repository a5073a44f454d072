package engine

import (
	"context"
	"syscall"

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
	if child, known := e.entries.Cached((*nameOwner)(dir), name.Name); known && dir.surelyPermits(wire.RightExecute) {
		if child == nil {
			return Attr{}, syscall.ENOENT
		}
		return dir.entryAttr(ctx, name.Name, (*node)(child), cachedOr(permissionsOnly))
	}
	reply, err := e.entries.Lookup(ctx, (*nameOwner)(dir), name.Name, permissionsOnly)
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
		e.entries.Prefetch(ctx, (*nameOwner)(dir), reply.Cookie)
	}
	return attr, err
}

// Peek is Lookup from the cache alone.
func (e *Engine) Peek(name Name) (Attr, bool) {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	child, _ := e.entries.Cached((*nameOwner)(dir), name.Name)
	if child == nil || !child.lease.Held().Caches() {
		return Attr{}, false
	}
	attr := e.node(child.lease.Ino()).describe()
	attr.NameCache = attr.Cache
	return attr, attr.Cache > 0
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
	if cached, _ := n.names.Find(entry); (*node)(cached) == child && !child.lease.Releasing() {
		attr.NameCache = n.e.meta.ValidFor()
	}
	return attr, nil
}
