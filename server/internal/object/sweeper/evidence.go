package sweeper

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// primaryPatience is how long a sweep waits for a primary. The next sweep asks again.
const primaryPatience = 10 * time.Second

type cluster struct {
	*objects.Client
	meta *rpc.Pool
}

// Connect returns the evidence of a real cluster. The metadata server's pool stays
// the caller's. Of c, it fills in the timeout and the source of the map.
func Connect(meta *rpc.Pool, c objects.Config) Evidence {
	c.Timeout = primaryPatience
	c.FetchMap = func(ctx context.Context) (*wire.ClusterMap, error) {
		return rpc.Call(ctx, meta, wire.GetMap, &wire.Empty{})
	}
	return cluster{objects.New(c), meta}
}

func (c cluster) Owners(ctx context.Context, req *wire.OwnersRequest) (*wire.OwnersReply, error) {
	return rpc.Call(ctx, c.meta, wire.Owners, req)
}

// Verify fails only if the group's other objects would fail too.
func (c cluster) Verify(ctx context.Context, o *wire.Object) (bool, error) {
	whole, err := c.Client.Verify(ctx, o)
	if errors.Is(err, objects.ErrUnreadable) || wire.CodeOf(err) == wire.CodeStaleGeneration {
		return false, nil
	}
	return whole, err
}
