package engine

import (
	"context"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Layout returns a file's layout with its servers, or the fields that a folder sets.
func (e *Engine) Layout(ctx context.Context, ino uint64) (l layout.Layout, err error) {
	n := e.enter(ino)
	defer e.leave(n)
	if _, err := n.attr(ctx); err != nil {
		return l, err
	}
	in, mapVersion := n.lease.Meta(), n.lease.MapVersion()
	if !in.IsRegular() && !in.IsDir() {
		return l, wire.Errorf(syscall.EINVAL, "only files and folders have layouts")
	}
	if l = in.Layout.Value(); in.IsRegular() {
		e.mon.Unlocked(func() { l.Servers, err = e.objects.Servers(ctx, in.Groups, mapVersion) })
	}
	return l, err
}

// SetLayout sets the fields that l has, on a folder or on a file without data.
// With replace it keeps none of the others.
func (e *Engine) SetLayout(ctx context.Context, ino uint64, l layout.Layout, replace bool) error {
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
	req := &wire.SetLayoutRequest{Caller: &wire.Caller{}, Ino: ino, Layout: wire.FromLayout(l), Replace: replace}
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
