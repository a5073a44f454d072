package object

import (
	"context"
	"errors"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

// A replica is one copy of a group: the primary's own, or a peer's. The caller
// has the object's turn.
type replica interface {
	read(ctx context.Context, o *wire.Object, runs []*wire.Run, out []byte) error
	write(ctx context.Context, req *wire.WriteRequest, payload []byte) error
	space(ctx context.Context, req *wire.SpaceRequest) error
	sync(ctx context.Context, o *wire.Object) error
	digest(ctx context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error)
	shape(ctx context.Context, o *wire.Object, length int64, lost []*wire.Span) error
	chores(ctx context.Context, objects []*wire.Object, remove bool) error
}

// local is this server's own copy.
type local struct {
	store   *store.Store
	reserve *reserve
}

func (l local) read(_ context.Context, o *wire.Object, runs []*wire.Run, out []byte) error {
	n, _, err := l.store.Read(store.Request{Object: o}, runs, out)
	if err == nil && n < len(out) {
		err = errShortCopy
	}
	return err
}

var errShortCopy = errors.New("a copy is shorter than its digest said")

// room refuses a change that would eat into the disk's reserve. One within
// what the object has allocated takes none.
func (l local) room(o *wire.Object, end, bytes int64) error {
	full := l.reserve.take(bytes)
	if full == nil {
		return nil
	}
	state, err := l.store.Stat(store.Request{Object: o})
	if err == nil && state.Used < max(state.Length, end) {
		return full
	}
	return err
}

func (l local) write(_ context.Context, req *wire.WriteRequest, payload []byte) error {
	_, err := l.store.Write(store.Request{Object: req.Object, Stamp: req.Stamp}, req.Runs, payload)
	return err
}

func (l local) space(_ context.Context, req *wire.SpaceRequest) error {
	_, err := l.store.Space(store.Request{Object: req.Object, Stamp: req.Stamp}, req.Offset, req.Length, req.Punch, req.Reserve)
	return err
}

func (l local) sync(_ context.Context, o *wire.Object) error {
	return l.store.Sync(o)
}

func (l local) digest(_ context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	return l.store.Digest(o, off, verify)
}

func (l local) shape(_ context.Context, o *wire.Object, length int64, lost []*wire.Span) error {
	return l.store.Shape(o, length, lost)
}

func (l local) chores(_ context.Context, objects []*wire.Object, remove bool) error {
	if remove {
		return errors.Join(l.store.Delete(objects)...)
	}
	return errors.Join(l.store.Advance(objects)...)
}
