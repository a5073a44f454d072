package object

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

type mendMode struct {
	// verify reads the data. Without it only the stored sums are compared.
	verify bool
	repair bool
	// joiners brings the joiners up to date too.
	joiners bool
}

// A mender compares the copies of one object, a page at a time, each in the
// object's turn. Writes go on in between, to all copies alike.
//
// Every member has every acknowledged write, so any of them can mend another's
// damage. Where they differ, it is by a write that was never acknowledged, and
// the primary's bytes are kept. But no member is ever cut to match a primary
// that may have lost its own bytes. A joiner is never a source.
type mender struct {
	server *Server
	group  uint32
	mode   mendMode

	exists  bool
	found   *wire.Finding
	patched map[uint32]replica // by server; 0 is this one
}

// A side is one copy of the page at hand.
type side struct {
	replica
	id    uint32
	stale bool
	*wire.Digest
}

func (s *Server) newMender(group uint32, name store.Name, mode mendMode) *mender {
	return &mender{server: s, group: group, mode: mode, found: &wire.Finding{Ino: name.Ino, Index: name.Index}, patched: map[uint32]replica{}}
}

// pages goes through the object from off until it is done, when it returns 0,
// or until pause says to stop, when it returns where to go on.
func (m *mender) pages(ctx context.Context, off int64, pause func() bool) (int64, error) {
	for {
		next, err := m.page(ctx, off, m.mode.verify)
		if wire.CodeOf(err) == wire.Code(syscall.EIO) && !m.mode.verify {
			// The page has a bad block, which only reading shows.
			next, err = m.page(ctx, off, true)
		}
		switch {
		case err != nil:
			return 0, err
		case next >= m.found.Length:
			return 0, m.finish(ctx)
		case pause():
			return next, m.finish(ctx)
		}
		off = next
	}
}

// finish makes the patches durable.
func (m *mender) finish(ctx context.Context) error {
	for _, patched := range m.patched {
		if err := patched.sync(ctx, m.object()); err != nil {
			return err
		}
	}
	if m.mode.repair && m.found.Differing > 0 && (m.found.Lost == 0 || m.server.unmendable.Begin(m.found.Ino)) {
		m.server.mended.Add(1)
		m.server.config.Log.Info("mended an object from its copies", zap.Uint64("inode", m.found.Ino), zap.Uint32("index", m.found.Index),
			zap.Int64("bytes", m.found.Differing), zap.Int64("lost", m.found.Lost))
	}
	clear(m.patched)
	return nil
}

func (m *mender) object() *wire.Object {
	return &wire.Object{Ino: m.found.Ino, Index: m.found.Index, Group: m.group, Generation: m.found.Generation}
}

// page compares and mends one page, and returns the next that may hold anything.
func (m *mender) page(ctx context.Context, off int64, verify bool) (next int64, err error) {
	turn, err := m.server.turns.Take(ctx, m.object(), turns.WriteAll())
	if err != nil {
		return 0, err
	}
	defer turn.Release()
	sides, err := m.sides()
	if err == nil {
		err = m.look(ctx, sides, off, verify)
	}
	if err != nil {
		return 0, err
	}
	if reshaped, err := m.shape(ctx, sides); err != nil || !m.exists {
		return 0, err
	} else if reshaped {
		if err := m.look(ctx, sides, off, verify); err != nil {
			return 0, err
		}
	}
	next = wire.MaxFileSize
	var members []*wire.Digest
	for _, s := range sides {
		if s.Exists && s.Next < s.Length {
			next = min(next, s.Next)
		}
		if s.stale {
			// Even bytes that it had already may have missed a sync while it was away.
			m.patched[s.id] = s.replica
		} else {
			members = append(members, s.Digest)
		}
		if verify {
			m.found.Verified += int64(len(s.Sums)) << 12
		}
	}
	m.found.Lost += store.Hopeless(off, members)
	return next, m.exchange(ctx, off, verify, sides)
}

// sides returns the copies to compare, the primary's first.
func (m *mender) sides() ([]*side, error) {
	g := m.server.gate.current().groups[m.group]
	if g == nil || g.role != leads {
		return nil, notServed(m.group, 0)
	}
	sides := []*side{{replica: m.server.own}}
	for _, p := range g.peers {
		if !p.joining || m.mode.joiners {
			sides = append(sides, &side{replica: p, id: p.id, stale: p.joining})
		}
	}
	return sides, nil
}

func (m *mender) look(ctx context.Context, sides []*side, off int64, verify bool) (err error) {
	for _, s := range sides {
		if s.Digest, err = s.digest(ctx, m.object(), off, verify && !s.stale); err != nil {
			return err
		}
	}
	return nil
}

// shape gives all copies one generation and length, and reports whether it changed any.
func (m *mender) shape(ctx context.Context, sides []*side) (changed bool, err error) {
	first := slices.IndexFunc(sides, func(s *side) bool { return s.Exists && !s.stale })
	if m.exists = first >= 0; !m.exists {
		m.found.Length = 0
		for _, s := range sides {
			if s.Exists && m.mode.repair {
				err = cmp.Or(err, s.chores(ctx, []*wire.Object{m.object()}, true))
			}
		}
		return false, err
	}
	f := m.found
	f.Generation, f.Length = sides[first].Generation, 0
	for _, s := range sides {
		if !s.stale && s.Generation >= f.Generation {
			f.Length = max(f.Length, s.Length)
		}
	}
	for _, s := range sides {
		if s.Exists && s.Generation == f.Generation && s.Length == f.Length {
			continue
		}
		var lost []*wire.Span
		has := s.Length
		if s.Generation < f.Generation {
			has = min(has, sides[first].Length) // the rest is from before a cut
		}
		if !s.stale && has < f.Length {
			lost = []*wire.Span{{Start: has, End: f.Length}}
		}
		if !m.mode.repair {
			continue
		}
		if err := s.shape(ctx, m.object(), f.Length, lost); err != nil {
			return false, err
		}
		m.patched[s.id], changed = s.replica, true
	}
	return changed, nil
}
