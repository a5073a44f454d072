package engine

import "context"

// A Walker has the operations for going down a path. They may show old times and counts of a folder
// that several clients are changing, and so they don't make those clients send their intents. Such
// attributes are never to be cached. Its methods take the mutex.
type Walker struct{ e *Engine }

// Lookup is [Engine.Lookup].
func (w Walker) Lookup(ctx context.Context, name Name) (Attr, error) {
	return w.e.lookup(ctx, name, true)
}

// GetAttr is [Engine.GetAttr] for a caller that may only be checking permissions. It calls
// walking, without the mutex, if the answer to that makes a difference.
func (w Walker) GetAttr(ctx context.Context, ino uint64, walking func() bool) (Attr, error) {
	n := w.e.enter(ino)
	defer w.e.leave(n)
	permissionsOnly := false
	if in := n.lease.Meta(); in != nil && in.IsDir() && !n.lease.Held().Caches() {
		w.e.mon.Unlocked(func() { permissionsOnly = walking() })
	}
	return n.getAttr(ctx, permissionsOnly)
}
