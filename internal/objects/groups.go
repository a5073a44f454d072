package objects

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// askPrimary sends a request to a group's primary, by a map of at least
// that version. It uses no session. access is the request's own field.
func askPrimary[Q, R proto.Message](ctx context.Context, c *Client, group uint32, mapVersion uint64, m wire.Method[Q, R], req Q, access **wire.Access) (R, error) {
	f := File{Inode: &wire.Inode{Groups: []uint32{group}}, MapVersion: mapVersion}
	return exchange(ctx, c, f, 0, readOnly, func(ctx context.Context, p *rpc.Pool, a *wire.Access) (R, error) {
		*access = a
		reply, err := rpc.Call(ctx, p, m, req)
		return reply, markUnreadable(err)
	})
}

// Check has a group's primary compare the copies of some of its objects.
func (c *Client) Check(ctx context.Context, mapVersion uint64, req *wire.CheckRequest) (*wire.CheckReply, error) {
	return askPrimary(ctx, c, req.Group, mapVersion, wire.Check, req, &req.Access)
}

// Measure returns the bytes of disk that one copy of a group takes.
func (c *Client) Measure(ctx context.Context, mapVersion uint64, group uint32) (int64, error) {
	req := &wire.ListRequest{Group: group}
	state, err := askPrimary(ctx, c, group, mapVersion, wire.Measure, req, &req.Access)
	return state.GetUsed(), err
}

// Digest describes the first page of an object, whatever its generation.
func (c *Client) Digest(ctx context.Context, mapVersion uint64, object *wire.Object) (*wire.Digest, error) {
	req := &wire.DigestRequest{Object: object}
	return askPrimary(ctx, c, object.Group, mapVersion, wire.GetDigest, req, &req.Access)
}

// Losses returns the count of losses of each group, by a new map.
func (c *Client) Losses(ctx context.Context) (map[uint32]uint64, error) {
	losses := map[uint32]uint64{}
	return losses, rpc.Retry(ctx, time.Now().Add(c.timeout), func() error {
		m, err := c.cluster.config.FetchMap(ctx)
		for _, g := range m.GetGroups() {
			losses[g.Id] = g.Losses
		}
		return err
	})
}

// WorkOnLayers has a group's primary do one step of work on an object's layers.
func (c *Client) WorkOnLayers(ctx context.Context, mapVersion uint64, work *wire.LayerWork) (*wire.LayerProgress, error) {
	return askPrimary(ctx, c, work.Object.Group, mapVersion, wire.WorkOnLayers, work, &work.Access)
}
