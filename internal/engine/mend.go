package engine

import (
	"context"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// WithObjects runs work on the file's objects, while no other client can write them.
// It may run more than once. The objects of an inline file hold nothing.
func (f *File) WithObjects(ctx context.Context, work func(*objects.Client, objects.File) error) error {
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.reading(ctx, n, f, need{want: wire.Want_WANT_CACHE}, func(s *session) error {
		file, err := n.objectFile(s)
		if err == nil {
			e.unlocked(func() { err = work(e.objects, file) })
		}
		return err
	})
}

// A Patch replaces a range of a file.
type Patch struct {
	Offset, Length int64
	// Data is nil for a hole.
	Data []byte
}

// Mend applies and syncs the patches that plan returns, which must lie within the file.
// No client can write between the two, so a patch never undoes a write that plan missed.
func (f *File) Mend(ctx context.Context, plan func(*objects.Client, objects.File) ([]Patch, error)) error {
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	inPlace := func() (span, error) { return span{}, nil }
	return f.writing(ctx, solitude, 0, claim{}, inPlace, func(s *session) error {
		file, err := n.objectFile(s)
		if err != nil || n.inline() {
			return err
		}
		var patches []Patch
		e.unlocked(func() { patches, err = plan(e.objects, file) })
		for _, p := range patches {
			switch {
			case err != nil:
			case e.session != s:
				err = errEvicted
			case p.Data != nil:
				err = e.writeThrough(ctx, n, s, contiguous(p.Data, p.Offset))
			default:
				if err = e.allocate(ctx, n, s, Space{Offset: p.Offset, Length: p.Length, Punch: true}); err == nil {
					e.noteWrite(n, 0)
				}
			}
		}
		if err != nil {
			return err
		}
		// The servers of the file's other objects may be down.
		return e.syncObjects(ctx, n, s, ownWrites)
	})
}
