package object

import (
	"context"
	"slices"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
)

// exchange mends the primary's damage from the other members, then the others
// from the primary.
func (m *mender) exchange(ctx context.Context, off int64, verify bool, sides []*side) (err error) {
	primary, others := sides[0], sides[1:]
	if !m.mode.repair {
		m.count(off, primary, others)
		return nil
	}
	for _, from := range others {
		if patch := store.Pull(off, primary.Digest, from.Digest); !from.stale && patch.Bytes() > 0 {
			if err := m.apply(ctx, patch, from, primary); err != nil {
				return err
			}
			if primary.Digest, err = primary.digest(ctx, m.object(), off, verify); err != nil {
				return err
			}
		}
	}
	for _, to := range others {
		if err := m.apply(ctx, store.Push(off, primary.Digest, to.Digest, to.stale), primary, to); err != nil {
			return err
		}
	}
	return nil
}

// count notes the differences without mending them. A copy of another generation
// is only waiting for a cut.
func (m *mender) count(off int64, primary *side, others []*side) {
	inPage := func(s *side) int64 { return min(max(s.Length-off, 0), store.PageSize) }
	for _, s := range others {
		if !s.Exists || !primary.Exists || s.Generation == primary.Generation {
			m.found.Differing += max(inPage(s)-inPage(primary), inPage(primary)-inPage(s),
				store.Pull(off, primary.Digest, s.Digest).Bytes()+store.Push(off, primary.Digest, s.Digest, false).Bytes())
		}
	}
}

func (m *mender) apply(ctx context.Context, patch store.Patch, from, to *side) error {
	if patch.Bytes() == 0 {
		return nil
	}
	m.patched[to.id] = to.replica
	if !to.stale {
		m.found.Differing += patch.Bytes()
	}
	for part := range slices.Chunk(patch.Data, wire.MaxRuns) {
		if err := m.copy(ctx, part, from, to); err != nil {
			return err
		}
	}
	for _, hole := range patch.Holes {
		if err := to.space(ctx, &wire.SpaceRequest{Object: m.object(), Offset: hole.Start, Length: hole.End - hole.Start, Punch: true}); err != nil {
			return err
		}
	}
	if len(patch.Lost) == 0 {
		return nil
	}
	return to.shape(ctx, m.object(), m.found.Length, patch.Lost)
}

func (m *mender) copy(ctx context.Context, spans []*wire.Span, from, to *side) error {
	var runs []*wire.Run
	for _, s := range spans {
		runs = append(runs, &wire.Run{Offset: s.Start, Length: s.End - s.Start, Count: 1})
	}
	data := buffer.Get(int(store.Patch{Data: spans}.Bytes()))
	defer data.Free()
	if err := from.read(ctx, m.object(), runs, data.Bytes); err != nil {
		return err
	}
	return to.write(ctx, &wire.WriteRequest{Object: m.object(), Runs: runs}, data.Bytes)
}
