package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// A Space is a call of fallocate.
type Space struct {
	Offset, Length int64
	// Punch makes the range a hole, and Reserve then sets disk aside for it.
	Punch, Reserve bool
	// Extend makes the file at least as long as the range.
	Extend bool
}

// Allocate frees or reserves the disk under a range.
func (f *File) Allocate(ctx context.Context, space Space, flags Flags) error {
	if err := checkWrite(space.Offset, space.Length); err != nil {
		return err
	}
	e, n, target := f.e, f.n, span{space.Offset, space.Offset + space.Length}
	e.mu.Lock()
	defer e.mu.Unlock()
	place := func() (span, error) {
		if !space.Reserve {
			return span{}, nil
		}
		return target, nil
	}
	nd := need{want: wire.Want_WANT_EXCLUSIVE, content: true, solo: true}
	return f.writing(ctx, nd, flags, claim{}, place, func(s *session) error {
		if !n.inline() {
			if err := e.allocate(ctx, n, s, space); err != nil {
				return err
			}
		} else if stored := int64(len(n.data)); space.Punch && target.start < stored {
			clear(n.data[target.start:min(target.end, stored)])
			e.edit(n).data = true
		}
		if !space.Extend {
			target.end = 0
		}
		e.noteWrite(n, target.end)
		return nil
	})
}

func (e *Engine) allocate(ctx context.Context, n *node, s *session, space Space) error {
	if err := e.drain(ctx, n, everything); err != nil {
		return err
	}
	file, err := n.objectFile(s)
	if err != nil {
		return err
	}
	e.dropAhead(n, everything)
	var states []objects.State
	e.unlocked(func() {
		states, err = e.objects.Space(ctx, file, objects.Space{Offset: space.Offset, Length: space.Length, Punch: space.Punch, Reserve: space.Reserve})
	})
	if e.session != s {
		return errEvicted
	}
	e.noteStates(n, states)
	for _, state := range states {
		n.edits.used[state.Index] = state.Used
	}
	if err != nil {
		b := &batch{span: everything}
		n.edits.launch(b)
		e.abandon(n, n.edits, b, file)
	}
	return err
}

// Seek returns the offset of the next data, or the next hole, at or after off.
// It fails with ENXIO at or past the end of the file, and if there is no more data.
func (f *File) Seek(ctx context.Context, off int64, hole bool) (found int64, err error) {
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	err = e.reading(ctx, n, f, need{want: wire.Want_WANT_READ, content: true}, func(s *session) error {
		if err := e.probe(ctx, n, s); err != nil {
			return err
		}
		size := n.size()
		if off < 0 || off >= size {
			return syscall.ENXIO
		}
		if found, err = e.seek(ctx, n, s, off, size, hole); err == nil && !hole && found >= size {
			err = syscall.ENXIO
		}
		return err
	})
	return found, err
}

func (e *Engine) seek(ctx context.Context, n *node, s *session, off, size int64, hole bool) (found int64, err error) {
	if stored := int64(len(n.data)); n.inline() {
		switch {
		case hole:
			return max(off, stored), nil
		case off < stored:
			return off, nil
		}
		return size, nil
	}
	if err := e.drain(ctx, n, everything); err != nil {
		return 0, err
	}
	file, err := n.objectFile(s)
	if err == nil {
		e.unlocked(func() { found, err = e.objects.Seek(ctx, file, off, size, hole) })
	}
	return found, err
}
