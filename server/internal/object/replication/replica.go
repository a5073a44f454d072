package replication

import (
	"context"
	"errors"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

// A Digester describes the pages of one copy of a group.
type Digester interface {
	Digest(ctx context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error)
}

// A Replica is one copy of a group: this server's own, or a peer's. Except to list,
// the caller has the object's turn.
type Replica interface {
	Digester
	// List returns some of the objects that follow a name, in order, and whether they are the last.
	List(ctx context.Context, group uint32, after store.Name) (names []store.Name, last bool, err error)
	// Read fills out, or fails.
	Read(ctx context.Context, o *wire.Object, runs []*wire.Run, out []byte) error
	// Patch and Punch clear lost bytes, though not durably until the next Sync.
	Patch(ctx context.Context, o *wire.Object, runs []*wire.Run, data []byte) error
	Punch(ctx context.Context, o *wire.Object, hole *wire.Span) error
	Shape(ctx context.Context, o *wire.Object, length int64, lost []*wire.Span) error
	// Quarantine leaves that many lost bytes in the object's place, or nothing for 0.
	Quarantine(ctx context.Context, o *wire.Object, length int64) error
	// Chores deletes objects, or else applies their cuts.
	Chores(ctx context.Context, objects []*wire.Object, remove bool) error
	Sync(ctx context.Context, o *wire.Object) error
}

// Errors of a [Replica].
var (
	ErrShortCopy    = errors.New("a copy is shorter than its digest said")
	ErrNoQuarantine = errors.New("the I/O server has no quarantine: upgrade it")
)

// Local is this server's own copy.
type Local struct {
	Store *store.Store
	// Busy returns the objects of a group that requests are at, and may be making.
	Busy func(group uint32) []store.Name
}

// Read implements [Replica].
func (l Local) Read(_ context.Context, o *wire.Object, runs []*wire.Run, out []byte) error {
	n, _, err := l.Store.Read(store.Request{Object: o}, runs, out)
	if err == nil && n < len(out) {
		err = ErrShortCopy
	}
	return err
}

// Patch implements [Replica].
func (l Local) Patch(_ context.Context, o *wire.Object, runs []*wire.Run, data []byte) error {
	_, err := l.Store.Write(store.Request{Object: o, Mending: true}, runs, data)
	return err
}

// Punch implements [Replica].
func (l Local) Punch(_ context.Context, o *wire.Object, hole *wire.Span) error {
	_, err := l.Store.Space(store.Request{Object: o, Mending: true}, hole.Start, hole.End-hole.Start, true, false)
	return err
}

// Sync implements [Replica].
func (l Local) Sync(_ context.Context, o *wire.Object) error { return l.Store.Sync(o) }

// Digest implements [Replica].
func (l Local) Digest(_ context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	return l.Store.Digest(o, off, verify)
}

// Shape implements [Replica].
func (l Local) Shape(_ context.Context, o *wire.Object, length int64, lost []*wire.Span) error {
	return l.Store.Shape(o, length, lost)
}

// Quarantine implements [Replica].
func (l Local) Quarantine(_ context.Context, o *wire.Object, length int64) error {
	if length == 0 {
		return l.Store.Quarantine().Add(o)
	}
	return l.Store.Quarantine().Replace(o, length)
}

// Chores implements [Replica].
func (l Local) Chores(_ context.Context, objects []*wire.Object, remove bool) error {
	if remove {
		return errors.Join(l.Store.Delete(objects)...)
	}
	return errors.Join(l.Store.Advance(objects)...)
}

// lastPage lies past the end of any real object, so its digest needs only the header.
const lastPage = wire.MaxFileSize - store.PageSize

// look digests a page, and tells one that can't be digested from an object that can't.
func look(ctx context.Context, r Digester, o *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	d, err := r.Digest(ctx, o, off, verify)
	if err != nil || d.Unknown == "" {
		return d, err
	}
	header, err := r.Digest(ctx, o, lastPage, false)
	if err != nil || !header.Exists {
		return d, err
	}
	header.Unknown, header.Next, header.Lost = d.Unknown, off+store.PageSize, from(off, off+inPage(off, header.Length))
	return header, nil
}
