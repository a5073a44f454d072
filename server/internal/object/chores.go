package object

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// choreBatch bounds the objects whose turns are held at once.
const choreBatch = 256

// doChores returns the chores whose effect is now durable on every copy.
func (s *Server) doChores(ctx context.Context, chores []*wire.Chore) (done []*wire.Chore) {
	// Deletes come first: they free the disk that a cut may need.
	for _, remove := range []bool{true, false} {
		byGroup := map[uint32][]*wire.Chore{}
		for _, chore := range chores {
			if chore.Delete == remove && len(chore.Objects) > 0 {
				byGroup[chore.Objects[0].Group] = append(byGroup[chore.Objects[0].Group], chore)
			}
		}
		for group, batch := range byGroup {
			done = append(done, s.doBatch(ctx, group, batch)...)
		}
	}
	if len(done) == 0 {
		sleep(ctx, beatPause) // they will all be given again
	}
	return done
}

// doBatch does chores of one kind and group. If that fails it does them one by
// one, so that a damaged object holds up no other.
func (s *Server) doBatch(ctx context.Context, id uint32, batch []*wire.Chore) (done []*wire.Chore) {
	var objects []*wire.Object
	for _, chore := range batch {
		objects = append(objects, chore.Objects...)
	}
	remove := batch[0].Delete
	err := s.inTurns(ctx, id, objects, func(objects []*wire.Object) error {
		g := s.gate.current().groups[id]
		if g == nil || g.role != leads {
			return notServed(id, 0)
		}
		_, err := g.eachPeer(func(p peer) error { return p.Chores(ctx, objects, remove) })
		if err == nil {
			err = s.own.Chores(ctx, objects, remove)
		}
		return s.compareIfFailed(g, err)
	})
	switch code := wire.CodeOf(err); {
	case err == nil:
		for _, chore := range batch {
			if s.choreFailures.End(chore.Ino) {
				s.config.Log.Info("a chore that had failed is done", zap.Uint64("inode", chore.Ino))
			}
		}
		return batch
	case code == wire.CodeStaleMap || code == wire.CodeUnavailable:
	case len(batch) == 1:
		if code == wire.Code(syscall.EIO) {
			for _, o := range objects {
				s.replication.Rebuild(o)
			}
		}
		if s.choreFailures.Begin(batch[0].Ino) {
			s.config.Log.Error("a chore failed", zap.Uint64("inode", batch[0].Ino), zap.Bool("delete", remove), zap.Error(err))
		}
	default:
		for _, chore := range batch {
			done = append(done, s.doBatch(ctx, id, []*wire.Chore{chore})...)
		}
	}
	return done
}

// inTurns calls work with some of a group's objects at a time, in their turns.
// Taking those in order keeps two callers from waiting for each other.
func (s *Server) inTurns(ctx context.Context, group uint32, objects []*wire.Object, work func([]*wire.Object) error) error {
	for _, o := range objects {
		if err := checkMember(group, o); err != nil {
			return err
		}
	}
	compare := func(a, b *wire.Object) int { return cmp.Or(cmp.Compare(a.Ino, b.Ino), cmp.Compare(a.Index, b.Index)) }
	objects = slices.CompactFunc(slices.SortedFunc(slices.Values(objects), compare), func(a, b *wire.Object) bool { return compare(a, b) == 0 })
	for batch := range slices.Chunk(objects, choreBatch) {
		if err := s.turns.With(ctx, batch, func() error { return work(batch) }); err != nil {
			return err
		}
	}
	return nil
}
