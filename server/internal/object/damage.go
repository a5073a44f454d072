package object

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

// mending looks at an object. If it is damaged, it mends the runs from the
// other members and looks again.
func (s *Server) mending(ctx context.Context, a *wire.Access, o *wire.Object, claim turns.Claim, runs []*wire.Run, look func() (*wire.ObjectState, error)) (*wire.ObjectState, error) {
	var unmended error
	for mended := false; ; mended = true {
		g, turn, err := s.enter(ctx, a, o, claim)
		if err != nil {
			return nil, err
		}
		state, err := look()
		turn.Release()
		switch code := wire.CodeOf(unmended); {
		case wire.CodeOf(err) != wire.Code(syscall.EIO) || g.role != leads || len(g.Members) == 1:
			return g.answer(state, err)
		case code == wire.CodeUnavailable || code == wire.CodeStaleMap:
			return nil, unmended // another attempt may do better
		case mended:
			return nil, errors.Join(err, unmended)
		}
		// Even if this fails, it may have mended the primary's own copy.
		unmended = s.mendRuns(ctx, o, runs)
	}
}

// mendRuns mends the pages that a read found damaged.
func (s *Server) mendRuns(ctx context.Context, o *wire.Object, runs []*wire.Run) error {
	pages := map[int64]bool{}
	for _, r := range runs {
		for i := range r.Count {
			for off, end := r.Offset+i*r.Stride, r.Offset+i*r.Stride+r.Length; off < end; off += store.PageSize - off%store.PageSize {
				pages[off-off%store.PageSize] = true
			}
		}
	}
	if len(pages) == 0 {
		pages[0] = true
	}
	m := s.newMender(o.Group, store.Name{Ino: o.Ino, Index: o.Index}, mendMode{verify: true, repair: true})
	for _, off := range slices.Sorted(maps.Keys(pages)) {
		if _, err := m.page(ctx, off, true); err != nil {
			return err
		}
	}
	return m.finish(ctx)
}

// ownState is Stat for a caller that can't stop to mend the object, since it has its turn.
func (s *Server) ownState(g *group, o *wire.Object) (*wire.ObjectState, error) {
	state, err := s.store.Stat(store.Request{Object: o})
	if wire.CodeOf(err) == wire.Code(syscall.EIO) && g.role == leads && len(g.Members) > 1 {
		s.healer.suspect(g.Id)
		return nil, wire.Failf(wire.CodeUnavailable, "%v; it is being mended", err)
	}
	return state, err
}
