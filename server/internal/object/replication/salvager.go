package replication

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// salvager makes this server's old copy fit to be the only member of a group that has
// lost its last. Each change is durable and can be repeated, so it may stop at any point.
type salvager struct{ *base }

// pass is done only once the next view has come.
func (s salvager) pass(ctx context.Context, view *View) (done bool) {
	for _, id := range slices.Sorted(maps.Keys(view.Salvaging)) {
		if g := s.View().Salvaging[id]; g != nil {
			s.note(ctx, id, s.salvage(ctx, g))
		}
	}
	return len(view.Salvaging) == 0
}

func (s salvager) salvage(ctx context.Context, g *Group) error {
	err := s.ownBatches(ctx, g.Id, func(objects []*wire.Object) error {
		owners, err := s.owners(ctx, g.Id, objects...)
		if err != nil {
			return err
		}
		return each(ctx, len(objects), func(i int) error {
			return s.Locks.With(ctx, objects[i:i+1], func() error { return s.salvageObject(ctx, g, objects[i], owners[i]) })
		})
	})
	if err != nil {
		return err
	}
	// The epoch is the one that the work was done for.
	if _, err = rpc.Call(ctx, s.Meta, wire.Member, &wire.MemberRequest{Group: g.Id, Epoch: g.Epoch, Server: s.Server, Salvaged: true}); err == nil {
		s.Log.Info("salvaged a group from an old copy", zap.Uint32("group", g.Id))
	}
	return err
}

// salvageObject leaves nothing in an object that could be served as the file's bytes and is not.
func (s salvager) salvageObject(ctx context.Context, g *Group, o *wire.Object, owner *wire.Owner) error {
	if now := s.View().Salvaging[g.Id]; now == nil || now.Epoch != g.Epoch {
		return groupChanged(g.Id)
	}
	d, err := s.own.Digest(ctx, o, lastPage, false)
	if err != nil {
		return err
	}
	action, shape := salvageOf(d, g.FormerOf(s.Server), owner)
	next := &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: shape.Generation}
	switch action {
	case Delete:
		return s.own.ApplyPending(ctx, []*wire.Object{o}, true)
	case Quarantine:
		err = s.own.Quarantine(ctx, next, shape.Length, false)
		if watchdog.IsFull(err) && shape.Length <= owner.Object.GetEnd() {
			// A missing object gives an error up to the end that the metadata has.
			err = s.own.Quarantine(ctx, next, 0, false)
		}
	case Reshape:
		if err = s.own.Shape(ctx, next, shape.Length, nil); err == nil {
			err = s.own.Sync(ctx, o)
		}
	default:
		return s.own.Sync(ctx, o)
	}
	if watchdog.IsFull(err) {
		// Only a group that is served gets the deletes that free its disk.
		return s.Store.Quarantine().Withdraw(o)
	}
	return err
}

// salvageOf says what becomes of an old copy, or returns no action if it stays as it is.
func salvageOf(d *wire.Digest, former *wire.Former, owner *wire.Owner) (Action, Shape) {
	o := owner.GetObject()
	length, ok := current(d, former, owner)
	switch {
	case gone(owner):
		return Delete, Shape{}
	case !live(owner), ok && d.Generation == o.GetGeneration():
		return 0, Shape{}
	case ok:
		return Reshape, Shape{o.GetGeneration(), length}
	case d.Unknown != "" && former.Covers(owner.Written, true):
		// It gives an error, or the right bytes if it can be read again.
		return 0, Shape{}
	}
	return Quarantine, Shape{o.GetGeneration(), max(lostShape(owner).Length, lengthAfterCuts(d, o))}
}

// lengthAfterCuts returns how long a copy is known to be in the owner's generation.
func lengthAfterCuts(d *wire.Digest, o *wire.Object) int64 {
	if d.Generation == o.GetGeneration() {
		return d.Length
	}
	for _, cut := range o.GetCuts() {
		// Earlier cuts are forgotten once they are done, so the list counts only if it has the next one.
		if cut.Generation == d.Generation+1 {
			return min(d.Length, cut.Size)
		}
	}
	return 0
}
