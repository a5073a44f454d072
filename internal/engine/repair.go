package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/quota"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// WithObjects runs work on the file's objects, while no other client can write them.
// It may run more than once. The objects of an inline file hold nothing.
func (f *File) WithObjects(ctx context.Context, work func(*objects.Client, objects.File) error) error {
	e, n := f.e, f.n
	e.mon.Lock()
	defer e.mon.Unlock()
	return n.reading(ctx, leases.Need{File: &f.handle, Want: wire.Want_WANT_CACHE}, func(_ context.Context, s *session.Session) error {
		file, err := n.data.Objects(s)
		if err == nil {
			e.mon.Unlocked(func() { err = work(e.objects, file) })
		}
		return err
	})
}

// OpenToRepair opens a file for [File.Repair], whatever its flags.
func (e *Engine) OpenToRepair(ctx context.Context, ino uint64) (*File, error) {
	return e.open(ctx, ino, syscall.O_RDWR, true)
}

// A Patch replaces a range of a file.
type Patch struct {
	Offset, Length int64
	// Data is nil for a hole.
	Data []byte
}

// Repair applies and syncs the patches that plan returns, which must lie within the file.
// No client can write between the two, so a patch never undoes a write that plan missed.
func (f *File) Repair(ctx context.Context, plan func(*objects.Client, objects.File) ([]Patch, error)) error {
	e, n, w := f.e, f.n, &f.n.data.Writer
	e.mon.Lock()
	defer e.mon.Unlock()
	inPlace := func() (extent.Span, error) { return extent.Span{}, nil }
	return f.writing(ctx, needAlone(f), 0, &quota.Claim{}, inPlace, func(s *session.Session) error {
		file, err := n.data.Objects(s)
		if err != nil || n.data.Inline() {
			return err
		}
		var patches []Patch
		e.mon.Unlocked(func() { patches, err = plan(e.objects, file) })
		for _, p := range patches {
			switch {
			case err != nil:
			case s.Ended():
				err = session.ErrEvicted
			case p.Data != nil:
				err = w.WriteThrough(ctx, s, extent.Contiguous(p.Data, p.Offset))
			default:
				if err = w.Allocate(ctx, s, objects.Space{Offset: p.Offset, Length: p.Length, Punch: true}); err == nil {
					n.data.NoteWrite(0)
				}
			}
		}
		if err != nil {
			return err
		}
		return w.SyncWritten(ctx, s)
	})
}
