package objects

import (
	"context"

	"github.com/pfs/pfs/internal/wire"
)

// PageSize is how much of an object one digest describes.
const PageSize = 2 << 20

// Advance has an object's primary apply the cuts that it has missed, which a digest does not.
func (c *Client) Advance(ctx context.Context, mapVersion uint64, object *wire.Object) error {
	req := &wire.ObjectRequest{Object: object}
	_, err := askPrimary(ctx, c, object.Group, mapVersion, wire.Stat, req, &req.Access)
	return err
}

// DigestPage describes the primary's copy of the page at an offset. With verify the
// server reads the data too.
func (c *Client) DigestPage(ctx context.Context, mapVersion uint64, object *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	req := &wire.DigestRequest{Object: object, Offset: off, Verify: verify}
	return askPrimary(ctx, c, object.Group, mapVersion, wire.GetDigest, req, &req.Access)
}

// Verify reports whether an object's primary durably holds all of it up to its end,
// with every block read and matching a checksum that a write made.
func (c *Client) Verify(ctx context.Context, object *wire.Object) (whole bool, err error) {
	if _, err := c.SyncObject(ctx, 0, object); err != nil {
		return false, err
	}
	// The first pass spares a damaged object the reading of its data.
	for _, verify := range []bool{false, true} {
		for off, length := int64(0), int64(1); off < length; {
			d, err := c.DigestPage(ctx, 0, object, off, verify)
			if err != nil || d.Unknown != "" || d.Length < object.End || len(d.Lost)+len(d.Bad)+len(d.Guessed) > 0 {
				return false, err
			}
			off, length = max(d.Next, off+PageSize), d.Length
		}
	}
	return true, nil
}
