package engine

import (
	"context"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Layout returns a file's layout, or the fields that a folder sets. It is valid, and names no
// server that has been removed. So a file's has no servers unless each object is on its own.
func (e *Engine) Layout(ctx context.Context, ino uint64) (layout.Layout, error) {
	l, err := e.LayoutWithPrimaries(ctx, ino, 0)
	if l.Validate() != nil {
		l.Servers = nil
	}
	return l, err
}

// LayoutWithPrimaries is Layout, but names the server of each of a file's objects even if that
// lists one twice. It may overlook that an object has moved within the last maxAge.
func (e *Engine) LayoutWithPrimaries(ctx context.Context, ino uint64, maxAge time.Duration) (l layout.Layout, err error) {
	n := e.enter(ino)
	defer e.leave(n)
	if _, err := n.attr(ctx); err != nil {
		return l, err
	}
	in := n.lease.Meta()
	switch l = in.Layout.Value(); {
	case in.IsRegular():
		l.Servers, err = e.primaries(ctx, in.Groups, n.lease.MapVersion(), maxAge)
	case !in.IsDir():
		err = wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	case len(l.Servers) > 0:
		var left []layout.ServerID
		left, err = e.serversThatAre(ctx, wire.ServerRole_SERVER_ROLE_ACTIVE, wire.ServerRole_SERVER_ROLE_DRAINING)
		l = fitted(l, left)
	}
	return l, err
}

// fitted returns what l comes to for a new file in a cluster that may have shrunk: a list with a
// server that is gone counts only by its length, and the stripe count is lowered to what is left.
func fitted(l layout.Layout, servers []layout.ServerID) layout.Layout {
	if slices.ContainsFunc(l.Servers, func(id layout.ServerID) bool { return !slices.Contains(servers, id) }) {
		l.StripeCount, l.Servers = len(l.Servers), nil
	}
	if l.StripeCount > len(servers) && len(l.Strips) == 0 {
		l.StripeCount = max(len(servers), l.Bands)
	}
	return l
}

// KeyHolder is the uid of a caller who has all the rights of the client's key.
const KeyHolder = 0

// UnsetLayout clears the fields that some keys of [layout.Layout.Unset] name. See SetLayout.
func (e *Engine) UnsetLayout(ctx context.Context, ino uint64, uid uint32, keys ...string) error {
	l, err := e.Layout(ctx, ino)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := l.Unset(key); err != nil {
			return wire.Errorf(syscall.EINVAL, "%v", err)
		}
	}
	return e.SetLayout(ctx, ino, uid, l, true)
}

// SetLayout sets the fields that l has, on a folder or on a file without data. With replace it
// keeps none of the others. The server lets uid lower the copies only of what that user owns.
func (e *Engine) SetLayout(ctx context.Context, ino uint64, uid uint32, l layout.Layout, replace bool) error {
	if err := l.Validate(); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	n := e.enter(ino)
	defer e.leave(n)
	attr, err := n.attr(ctx)
	if err != nil {
		return err
	}
	if replace {
		// To the server, no minimum means a client that has never heard of one.
		l.MinCopies = max(l.MinCopies, 1)
	}
	method := methodFor(&l, wire.SetLayout, wire.SetLayoutWithMinimum)
	req := &wire.SetLayoutRequest{Caller: &wire.Caller{}, Ino: ino, Layout: wire.FromLayout(l), Replace: replace, Uid: &uid}
	change := changeOf(e, method, req, nil)
	if attr.Type() != syscall.S_IFREG {
		_, err = change.Send(ctx, e.meta)
		return explainOlderServer(err)
	}
	return n.alone(ctx, needAlone(nil), func(s *session.Session) error {
		if err := n.data.Writer.Save(ctx, s); err != nil {
			return err
		}
		return explainOlderServer(changeAlone(ctx, n, s, change))
	})
}

// methodFor chooses the method for a request with the layout l, which may be nil. An
// older server would ignore a minimum of copies, so that takes a method which it lacks.
func methodFor[Q, R proto.Message](l *layout.Layout, plain, withMinimum wire.Method[Q, R]) wire.Method[Q, R] {
	if l != nil && l.MinCopies > 1 {
		return withMinimum
	}
	return plain
}

// explainOlderServer is for the outcome of a method from [methodFor].
func explainOlderServer(err error) error {
	if wire.Unsupported(err) {
		return wire.ErrMinCopiesFormat
	}
	return err
}
