package admin

import (
	"bufio"
	"context"
	"io"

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

// DuRows is [Du] with options. If none is set, it also works with the first release's server.
func DuRows(ctx context.Context, meta *rpc.Pool, ino uint64, options *wire.DuCommand) ([]*wire.DuRow, error) {
	if options.Depth == 0 && !options.ByUser {
		totals, err := Du(ctx, meta, ino)
		return []*wire.DuRow{{Totals: totals}}, err
	}
	var rows []*wire.DuRow
	err := RunCommand(ctx, meta, ino, &wire.Command{Kind: &wire.Command_Du{Du: options}}, func(output io.Reader) (err error) {
		rows, err = ReadOutput[wire.DuRow](output)
		return err
	})
	return rows, err
}
