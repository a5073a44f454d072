package replication

import (
	"context"
	"errors"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/diff"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store"
)

// A Digester describes the pages of one copy of a group.
type Digester interface {
	Digest(ctx context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error)
}

// A Replica is one copy of a group: this server's own, or a peer's. Except to list,
// the caller has the object locked.
type Replica interface {
	Digester
	// List returns some of the objects that follow a name, in order, and whether they are the last.
	List(ctx context.Context, group uint32, after format.Name) (names []format.Name, last bool, err error)
	// Read fills out, or fails.
	Read(ctx context.Context, o *wire.Object, runs []*wire.Run, out []byte) error
	// Patch and Punch clear lost bytes, though not durably until the next Sync. guessed
	// says that the source has only guessed sums for the data.
	Patch(ctx context.Context, o *wire.Object, runs []*wire.Run, data []byte, guessed bool) error
	Punch(ctx context.Context, o *wire.Object, hole *wire.Span) error
	Shape(ctx context.Context, o *wire.Object, length int64, lost []*wire.Span) error
	// Quarantine leaves that many lost bytes in the object's place, or nothing for 0.
	// With hold, the entry stays even once the live object is whole.
	Quarantine(ctx context.Context, o *wire.Object, length int64, hold bool) error
	// ApplyPending deletes objects, or else applies their cuts.
	ApplyPending(ctx context.Context, objects []*wire.Object, remove bool) error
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
	// Busy returns the objects of a group that requests have locked, and may be making.
	Busy func(group uint32) []format.Name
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
func (l Local) Patch(_ context.Context, o *wire.Object, runs []*wire.Run, data []byte, guessed bool) error {
	_, err := l.Store.Write(store.Request{Object: o, Repairing: true, Guessed: guessed}, runs, data)
	return err
}

// Punch implements [Replica].
func (l Local) Punch(_ context.Context, o *wire.Object, hole *wire.Span) error {
	_, err := l.Store.Space(store.Request{Object: o, Repairing: true}, hole.Start, hole.End-hole.Start, true, false)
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
func (l Local) Quarantine(_ context.Context, o *wire.Object, length int64, hold bool) error {
	switch {
	case hold:
		return l.Store.Quarantine().Hold(o, length)
	case length == 0:
		return l.Store.Quarantine().Add(o)
	}
	return l.Store.Quarantine().Replace(o, length)
}

// ApplyPending implements [Replica].
func (l Local) ApplyPending(_ context.Context, objects []*wire.Object, remove bool) error {
	if remove {
		return errors.Join(l.Store.Delete(objects)...)
	}
	return errors.Join(l.Store.Advance(objects)...)
}

// lastPage lies past the end of any real object, so its digest needs only the header.
const lastPage = wire.MaxFileSize - format.PageSize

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
	header.Unknown, header.Next, header.Lost = d.Unknown, off+format.PageSize, from(off, off+inPage(off, header.Length))
	return header, nil
}

// contradicts reports whether an old copy of an object may have the right bytes of a block
// for which the live copy has only a guess. Once that guess is accepted the live copy counts
// as whole, so the old one must be held in the quarantine.
func contradicts(ctx context.Context, old, live Digester, o *wire.Object) (bool, error) {
	for off := int64(0); ; {
		theirs, err := look(ctx, live, o, off, false)
		if err != nil || !theirs.Interrupted {
			return false, err
		}
		if len(theirs.Guessed) > 0 {
			own, err := old.Digest(ctx, o, off, false)
			if err != nil || contradictsPage(off, own, theirs) {
				return err == nil, err
			}
		}
		if off = max(theirs.Next, off+format.PageSize); off >= theirs.Length {
			return false, nil
		}
	}
}

// contradictsPage is contradicts for one page. A copy that is unknown may hold anything.
func contradictsPage(off int64, old, live *wire.Digest) bool {
	return len(live.Guessed) > 0 && (old.Unknown != "" || diff.Contradicts(off, old, live))
}
