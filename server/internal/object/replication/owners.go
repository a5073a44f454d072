package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// ownersBatch bounds the objects that one question is about.
const ownersBatch = 256

// errNoOwners comes with owners that are all unknown.
var errNoOwners = errors.New("the metadata server can't say whose objects are: upgrade it")

// owners asks about the files of some objects. The caller must not have them locked,
// since the metadata server may first have their writers save.
func (b *base) owners(ctx context.Context, group uint32, objects ...*wire.Object) ([]*wire.Owner, error) {
	reply, err := rpc.Call(ctx, b.Meta, wire.Owners, &wire.OwnersRequest{Group: group, Objects: objects})
	switch {
	case wire.Unsupported(err):
		return slices.Repeat([]*wire.Owner{{}}, len(objects)), errNoOwners
	case err != nil:
		return nil, wire.Failf(wire.CodeUnavailable, "can't ask the metadata server whose objects are: %v", err)
	case len(reply.Owners) != len(objects):
		return nil, fmt.Errorf("the metadata server named %d owners for %d objects", len(reply.Owners), len(objects))
	}
	return reply.Owners, nil
}

// ownBatches calls visit for this server's objects of a group, some at a time. It goes
// on after a failure that is about those objects alone, and returns the first.
func (b *base) ownBatches(ctx context.Context, group uint32, visit func([]*wire.Object) error) (failure error) {
	for names, err := range list(ctx, group, format.Name{}, b.own) {
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(names, ownersBatch) {
			objects := make([]*wire.Object, len(batch))
			for i, name := range batch {
				objects[i] = objectOf(group, name)
			}
			if err := errors.Join(visit(objects), ctx.Err()); transient(err) || ctx.Err() != nil {
				return err
			} else if failure == nil {
				failure = err
			}
		}
	}
	return failure
}
