package admin

import (
	"bufio"
	"context"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Du adds up an inode and all below it.
func Du(ctx context.Context, meta *rpc.Pool, ino uint64) (*wire.TreeTotals, error) {
	j, err := start(ctx, meta, wire.StartDu, &wire.InodeRequest{Ino: ino})
	if err != nil {
		return nil, err
	}
	defer j.stop()
	totals := new(wire.TreeTotals)
	return totals, protodelim.UnmarshalFrom(bufio.NewReader(j), totals)
}
