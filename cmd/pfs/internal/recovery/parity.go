package recovery

import (
	"context"
	"errors"
	"slices"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

var errHasParity = errors.New("a file with parity can't be recovered in place: use pfs recover FILE NEW")

// fetchWithParity is fetch for a file with parity, whose reads make up for what they can.
func (l live) fetchWithParity(ctx context.Context, p page) (f finding, err error) {
	if err = l.read(ctx, p, p.Range); errors.Is(err, objects.ErrUnreadable) {
		f.lost = l.beyondParity(ctx, p)
		err = l.read(ctx, p, Ranges{p.Range}.without(f.lost)...)
	}
	f.next = l.servers.SkipHoles(ctx, l.now, l.index, p.End)
	if own, err := l.lacking(ctx, p, l.index, false); err == nil {
		f.next = max(f.next, own.next)
	}
	return f, err
}

// beyondParity returns the bytes of a page that the object lacks, and too many of the others too.
func (l live) beyondParity(ctx context.Context, p page) Ranges {
	scheme := l.now.Inode.Scheme()
	// lackedBy has, for each number, the bytes that more than that many objects lack.
	lackedBy := make([]Ranges, scheme.Redundant+1)
	var own Ranges
	for index := range scheme.Objects() {
		f, err := l.lacking(ctx, p, index, true)
		if err != nil {
			f.lost = fromWire(p.Range, &wire.Span{End: l.now.Inode.EndOf(index)})
		}
		for n := scheme.Redundant; n > 0; n-- {
			lackedBy[n] = merged(slices.Concat(lackedBy[n], shared(lackedBy[n-1], f.lost))...)
		}
		if lackedBy[0] = merged(slices.Concat(lackedBy[0], f.lost)...); index == l.index {
			own = f.lost
		}
	}
	return shared(own, lackedBy[scheme.Redundant])
}

func shared(a, b Ranges) Ranges { return a.without(a.without(b)) }

// lacking is examine for any of the file's objects.
func (l live) lacking(ctx context.Context, p page, index int, verify bool) (finding, error) {
	if err := l.silentGroups[l.now.Inode.GroupOf(index)]; err != nil {
		return finding{}, err
	}
	l.object = &object{Recoverer: l.Recoverer, index: index}
	return l.examine(ctx, p, verify)
}
