package engine

import (
	"cmp"
	"context"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Layouts has the operations on where the data of files goes. Its methods take the mutex.
type Layouts struct {
	e        *Engine
	topology *topology.View
}

// Get returns a file's layout, or the fields that a folder sets. It is valid, and names no
// server that has been removed. So a file's has no servers unless each object is on its own.
func (ls *Layouts) Get(ctx context.Context, ino uint64) (layout.Layout, error) {
	l, err := ls.GetWithPrimaries(ctx, ino, 0)
	if l.Validate() != nil {
		l.Servers = nil
	}
	return l, err
}

// GetWithPrimaries is Get, but names the server of each of a file's objects even if that
// lists one twice. It may overlook that an object has moved within the last maxAge.
func (ls *Layouts) GetWithPrimaries(ctx context.Context, ino uint64, maxAge time.Duration) (l layout.Layout, err error) {
	n := ls.e.enter(ino)
	defer ls.e.leave(n)
	if err := n.awaitPlacement(ctx); err != nil {
		return l, err
	}
	in := n.lease.Meta()
	switch l = in.Layout.Value(); {
	case in.IsRegular():
		l.Servers, err = ls.topology.Primaries(ctx, in.Groups, n.lease.MapVersion(), maxAge)
	case !in.IsDir():
		err = wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	case len(l.Servers) > 0:
		var left []layout.ServerID
		left, err = ls.topology.ServersThatAre(ctx, wire.ServerRole_SERVER_ROLE_ACTIVE, wire.ServerRole_SERVER_ROLE_DRAINING)
		l = topology.Fit(l, left)
	}
	return l, err
}

// Placement returns where a file's data is now.
func (ls *Layouts) Placement(ctx context.Context, ino uint64) (p layout.Placement, err error) {
	n := ls.e.enter(ino)
	defer ls.e.leave(n)
	if err := n.awaitPlacement(ctx); err != nil {
		return p, err
	}
	if !n.lease.Meta().IsRegular() {
		return p, wire.Errorf(syscall.EINVAL, "only regular files have data")
	}
	p.Inline = n.data.Inline()
	p.Servers, err = ls.topology.Members(ctx, n.lease.Meta().Groups)
	return p, err
}

// awaitPlacement brings the inode up to date, with the groups that the server has chosen for a new file.
func (n *node) awaitPlacement(ctx context.Context) error {
	if err := n.awaitIntents(ctx); err != nil {
		return err
	}
	_, err := n.attr(ctx)
	return err
}

// KeyHolder is the uid of a caller who has all the rights of the client's key.
const KeyHolder = 0

// Unset clears the fields that some keys of [layout.Layout.Unset] name. See Set.
func (ls *Layouts) Unset(ctx context.Context, ino uint64, uid uint32, keys ...string) error {
	if len(keys) == 1 && keys[0] == "durable" { // this works even if the cluster has become too small for the rest
		return ls.Set(ctx, ino, uid, layout.Layout{Durable: layout.DurableAtClose}, false)
	}
	l, err := ls.Get(ctx, ino)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := l.Unset(key); err != nil {
			return wire.Errorf(syscall.EINVAL, "%v", err)
		}
	}
	return ls.Set(ctx, ino, uid, l, true)
}

// Set sets the fields that l has, on a folder or on a file without data. With replace it
// keeps none of the others. The server lets uid lower the copies only of what that user owns.
func (ls *Layouts) Set(ctx context.Context, ino uint64, uid uint32, l layout.Layout, replace bool) error {
	if err := l.Validate(); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	n := ls.e.enter(ino)
	defer ls.e.leave(n)
	attr, err := n.attr(ctx)
	if err != nil {
		return err
	}
	if replace {
		// To the server, no minimum or durability means a client that has never heard of them.
		l.MinCopies, l.Durable = max(l.MinCopies, 1), cmp.Or(l.Durable, layout.DurableAtClose)
	}
	method := methodFor(&l, wire.SetLayout, wire.SetLayoutWithMinimum)
	req := &wire.SetLayoutRequest{Caller: &wire.Caller{}, Ino: ino, Layout: wire.FromLayout(l), Replace: replace, Uid: &uid}
	change := changeOf(ls.e, method, req, nil)
	if attr.Type() != syscall.S_IFREG {
		_, err = change.Send(ctx, ls.e.meta)
		return explainOlderServer(&l, err)
	}
	return n.alone(ctx, needAlone(nil), func(s *session.Session) error {
		if err := n.data.Writer.Save(ctx, s); err != nil {
			return err
		}
		return explainOlderServer(&l, changeAlone(ctx, n, s, change))
	})
}

// methodFor chooses the method for a request with the layout l, which may be nil. An
// older server would ignore the fields of format 2, so those take a method which it lacks.
func methodFor[Q, R proto.Message](l *layout.Layout, plain, withMinimum wire.Method[Q, R]) wire.Method[Q, R] {
	if wire.FirstFormatRefusal(l) != nil {
		return withMinimum
	}
	return plain
}

// explainOlderServer is for the outcome of a method from [methodFor].
func explainOlderServer(l *layout.Layout, err error) error {
	if wire.Unsupported(err) {
		return cmp.Or(wire.FirstFormatRefusal(l), err)
	}
	return err
}
