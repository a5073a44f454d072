package objects

import (
	"context"
	"errors"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Inspect asks a group's primary which of some objects are damaged. It fails with
// [errors.ErrUnsupported] if that server is of the first release.
func (c *Client) Inspect(ctx context.Context, mapVersion uint64, req *wire.InspectRequest) (*wire.DamageReport, error) {
	f := File{Inode: &wire.Inode{Groups: []uint32{req.Group}}, MapVersion: mapVersion}
	return exchange(ctx, c, f, 0, readOnly, func(ctx context.Context, p *rpc.Pool, a *wire.Access) (*wire.DamageReport, error) {
		req.Access = a
		report, err := rpc.Call(ctx, p, wire.Inspect, req)
		if wire.Unsupported(err) {
			// Any other refusal is tried again, as one from the wrong server.
			return nil, errors.ErrUnsupported
		}
		return report, err
	})
}
