package damage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// pageSize is how much of an object one digest covers.
const pageSize = 2 << 20

// noData is the offset of a suspect of which no data is to be read.
const noData = -1

// Primaries asks the primaries of groups. A call fails at once if the group has none that is up.
type Primaries interface {
	// Inspect fails with [errors.ErrUnsupported] if the primary is of the first release.
	Inspect(ctx context.Context, req *wire.InspectRequest) (*wire.DamageReport, error)
	Digest(ctx context.Context, req *wire.DigestRequest) (*wire.Digest, error)
}

// An objectID tells apart the objects of a group.
type objectID struct {
	name  uint64
	index uint32
}

func idOf(o *wire.Object) objectID { return objectID{o.GetIno(), o.GetIndex()} }

// inspect returns the offset of some damage in each of a group's suspects that has any.
func inspect(ctx context.Context, p Primaries, group uint32, suspects []*wire.Damage) (map[objectID]int64, error) {
	found := map[objectID]int64{}
	report, err := p.Inspect(ctx, &wire.InspectRequest{Group: group, Suspects: suspects})
	if !errors.Is(err, errors.ErrUnsupported) {
		for _, d := range report.GetDamage() {
			found[idOf(d.Object)] = max(d.Offset, 0)
		}
		return found, err
	}
	for _, s := range suspects {
		read := func(page int64) bool { return s.Offset >= page && s.Offset-page < pageSize }
		at, damaged, err := search(ctx, p, s.Object, read, func(int64) (bool, error) { return true, nil })
		if err != nil {
			return nil, err
		}
		if damaged {
			found[idOf(s.Object)] = at
		}
	}
	return found, nil
}

// verify reads all of an object, and returns where it first has damage that no copy can repair.
func verify(ctx context.Context, p Primaries, o *wire.Object) (at int64, damaged bool, err error) {
	return search(ctx, p, o, func(int64) bool { return true }, func(at int64) (bool, error) {
		found, err := inspect(ctx, p, o.Group, []*wire.Damage{{Object: o, Offset: at}})
		return len(found) > 0, err
	})
}

// search goes through the primary's copy of an object, and returns the first
// fault that confirm takes for damage. read chooses the pages whose data is read.
func search(ctx context.Context, p Primaries, o *wire.Object, read func(page int64) bool, confirm func(at int64) (bool, error)) (at int64, damaged bool, err error) {
	for page := int64(0); ; {
		d, err := p.Digest(ctx, &wire.DigestRequest{Object: o, Offset: page, Verify: read(page)})
		if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.Code(syscall.EIO) {
			d = &wire.Digest{Unknown: e.Error()} // as the first release says it
		} else if err != nil {
			return 0, false, err
		}
		if at, faulty := firstFault(o, page, d); faulty {
			if damaged, err := confirm(at); damaged || err != nil {
				return at, damaged, err
			}
		}
		if d.Unknown != "" {
			return 0, false, fmt.Errorf("object %d of inode %d can't be verified: %s", o.Index, wire.InodeOfName(o.Ino), d.Unknown)
		}
		if page = max(d.Next, page+pageSize); page >= d.Length {
			return 0, false, nil
		}
	}
}

// firstFault returns the first byte that a copy lacks, by the digest of one page.
func firstFault(o *wire.Object, page int64, d *wire.Digest) (at int64, faulty bool) {
	if d.Unknown != "" {
		return page, true
	}
	kept := int64(math.MaxInt64)
	for _, cut := range o.Cuts {
		if cut.Generation > d.Generation {
			kept = min(kept, cut.Size)
		}
	}
	for _, span := range slices.Concat(d.Lost, d.Bad) {
		if span.Start < kept {
			return span.Start, true
		}
	}
	// A copy of a newer generation has been truncated since the end was stored.
	length := min(d.Length, kept)
	return length, length < o.End && d.Generation <= o.Generation
}
