package replication

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/diff"
)

// leaver gives up the copies that this server no longer holds. It deletes an object
// whose file is gone or which the primary has verified, and quarantines any other.
type leaver struct {
	*base

	mu   sync.Mutex
	left []uint32 // to be reported
}

func (l *leaver) takeLeft() (groups []uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	groups, l.left = l.left, nil
	return groups
}

// pass is done only once the metadata server has heard.
func (l *leaver) pass(ctx context.Context, view *View) (done bool) {
	for _, id := range slices.Sorted(maps.Keys(view.Leaving)) {
		g := l.View().Leaving[id]
		if g == nil {
			continue
		}
		err := l.ownBatches(ctx, id, func(objects []*wire.Object) error { return l.giveUp(ctx, g, objects) })
		l.note(ctx, id, err)
		l.mu.Lock()
		if err == nil && !slices.Contains(l.left, id) {
			l.left = append(l.left, id)
		}
		l.mu.Unlock()
	}
	return len(view.Leaving) == 0
}

func (l *leaver) giveUp(ctx context.Context, g *Group, objects []*wire.Object) error {
	owners, err := l.owners(ctx, g.Id, objects...)
	if err != nil && !errors.Is(err, errNoOwners) {
		return err
	}
	needless := make([]bool, len(objects))
	err = each(ctx, len(objects), func(i int) (err error) {
		if needless[i] = gone(owners[i]); needless[i] {
			return nil
		}
		if needless[i], err = l.replaced(ctx, g, objects[i], owners[i]); err != nil || needless[i] {
			return err
		}
		hold, err := contradicts(ctx, l.own, g.Successor, objects[i])
		if err != nil {
			return err
		}
		return l.whileLeaving(ctx, g, objects[i:i+1], func() error { return l.own.Quarantine(ctx, objects[i], 0, hold) })
	})
	var deletes []*wire.Object
	for i, o := range objects {
		if needless[i] {
			deletes = append(deletes, o)
		}
	}
	return cmp.Or(err, l.whileLeaving(ctx, g, deletes, func() error { return l.own.ApplyPending(ctx, deletes, true) }))
}

// whileLeaving changes objects under their locks, unless the group has been given back,
// or the primary that has verified them may have lost them since.
func (l *leaver) whileLeaving(ctx context.Context, g *Group, objects []*wire.Object, change func() error) error {
	return l.Locks.With(ctx, objects, func() error {
		if now := l.View().Leaving[g.Id]; now == nil || now.PrimarySince != g.PrimarySince || now.Losses != g.Losses {
			return groupChanged(g.Id)
		}
		return change()
	})
}

// replaced has the primary read its copy, and reports whether that makes this one needless.
func (l *leaver) replaced(ctx context.Context, g *Group, o *wire.Object, owner *wire.Owner) (bool, error) {
	if g.Successor == nil {
		return false, groupChanged(g.Id)
	}
	for off := int64(0); ; {
		own, err := look(ctx, l.own, o, off, false)
		if err != nil {
			return false, err
		}
		if !own.Exists && own.Unknown == "" {
			return true, nil
		}
		theirs, err := g.Successor.Digest(ctx, o, off, true)
		if err == nil && !replaces(off, theirs, own, owner) && own.Exists {
			// What the primary lacks may be bad here too.
			own, err = look(ctx, l.own, o, off, true)
		}
		if err != nil || !replaces(off, theirs, own, owner) {
			return false, err
		}
		p := Page{Offset: off, Members: []*Copy{{Digest: theirs}, {Digest: own}}}
		if off, _ = p.Following(); off >= theirs.Length {
			return true, nil
		}
	}
}

// replaces reports whether the verified page of a primary is whole wherever an old copy's
// can be read. An old copy that is unknown might be read anywhere.
func replaces(off int64, primary, old *wire.Digest, owner *wire.Owner) bool {
	o := owner.GetObject()
	// After a later truncation, the owner's end says nothing.
	short := primary.Generation <= o.GetGeneration() && primary.Length < o.GetEnd()
	switch {
	case !primary.Exists || primary.Generation < old.Generation:
		return false
	case old.Unknown != "" && (!live(owner) || short || diff.Hopeless(off, []*wire.Digest{primary}) > 0):
		return false
	case old.Length > primary.Length && (primary.Generation == old.Generation || short):
		return false
	}
	return diff.Pull(off, primary, old).Bytes()+diff.PullGuessed(off, primary, old).Bytes() == 0
}
