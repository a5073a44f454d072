package replication

import (
	"context"
	"iter"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// listPage bounds the names that one copy gives at a time.
const listPage = 10_000

// List implements [Replica].
func (l Local) List(_ context.Context, group uint32, after format.Name) ([]format.Name, bool, error) {
	// An object that is being made is in one of the two, if they are taken in this order.
	busy := l.Busy(group)
	stored, err := l.Store.ListAfter(group, after, listPage)
	last := len(stored) < listPage
	busy = slices.DeleteFunc(busy, func(name format.Name) bool {
		return name.Compare(after) <= 0 || !last && name.Compare(stored[len(stored)-1]) > 0
	})
	return sortedSet(append(busy, stored...)), last, err
}

func sortedSet(names []format.Name) []format.Name {
	slices.SortFunc(names, format.Name.Compare)
	return slices.Compact(names)
}

// A lister is the part of a [Replica] that lists.
type lister interface {
	List(ctx context.Context, group uint32, after format.Name) (names []format.Name, last bool, err error)
}

// list yields, in order and a page at a time, the objects after a name that any of the
// copies has. It ends with the first error.
func list[L lister](ctx context.Context, group uint32, after format.Name, copies ...L) iter.Seq2[[]format.Name, error] {
	return func(yield func([]format.Name, error) bool) {
		for more := true; more; {
			var names []format.Name
			var known format.Name // how far all copies have been listed, if there is more
			more = false
			for _, c := range copies {
				theirs, last, err := c.List(ctx, group, after)
				if err != nil {
					yield(nil, err)
					return
				}
				if n := len(theirs); !last && n > 0 && (!more || theirs[n-1].Compare(known) < 0) {
					known, more = theirs[n-1], true
				}
				names = append(names, theirs...)
			}
			names = slices.DeleteFunc(sortedSet(names), func(name format.Name) bool { return more && name.Compare(known) > 0 })
			if after = known; !yield(names, nil) {
				return
			}
		}
	}
}

func objectOf(group uint32, name format.Name) *wire.Object {
	return &wire.Object{Ino: name.Ino, Index: name.Index, Group: group}
}

func nameOf(o *wire.Object) format.Name { return format.Name{Ino: o.Ino, Index: o.Index} }
