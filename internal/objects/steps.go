package objects

import (
	"context"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// CopyRow has a group's primary take one step of copying a file.
func (c *Client) CopyRow(ctx context.Context, mapVersion uint64, group uint32, step *wire.CopyStep) (*wire.StepReply, error) {
	return askPrimary(ctx, c, group, mapVersion, wire.CopyRow, step, &step.Access)
}

// SyncObject makes an object durable.
func (c *Client) SyncObject(ctx context.Context, mapVersion uint64, object *wire.Object) (*wire.ObjectState, error) {
	req := &wire.ObjectRequest{Object: object}
	return askPrimary(ctx, c, object.Group, mapVersion, wire.Sync, req, &req.Access)
}

// ReadBack is [Client.DigestPage] with verify, for a page that has been synced and need not stay in the server's memory.
func (c *Client) ReadBack(ctx context.Context, mapVersion uint64, object *wire.Object, off int64) (*wire.Digest, error) {
	req := &wire.DigestRequest{Object: object, Offset: off, Verify: true, Uncache: true}
	return askPrimary(ctx, c, object.Group, mapVersion, wire.GetDigest, req, &req.Access)
}

// RebuildObject has an object's primary take one step of rebuilding it.
func (c *Client) RebuildObject(ctx context.Context, mapVersion uint64, step *wire.RebuildStep) (*wire.StepReply, error) {
	return askPrimary(ctx, c, step.File.GroupOf(int(step.Index)), mapVersion, wire.RebuildObject, step, &step.Access)
}

// WriteObject sends one message, whose object may be one of the file's parity.
func (c *Client) WriteObject(ctx context.Context, f File, m split.Message) error {
	_, err := (&transfer{client: c, ctx: ctx, file: f}).write(m)
	return err
}

// PunchObject makes a range of such an object a hole.
func (c *Client) PunchObject(ctx context.Context, f File, index int, off, length int64) error {
	req := &wire.SpaceRequest{Object: f.Object(index), Offset: off, Length: length, Punch: true}
	_, err := exchange(ctx, c, f, index, mutating, func(ctx context.Context, p *rpc.Pool, access *wire.Access) (*wire.ObjectState, error) {
		req.Access = access
		return rpc.Call(ctx, p, wire.Space, req)
	})
	return err
}
