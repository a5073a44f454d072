package objects

import (
	"context"
	"slices"
)

// A LossWatch tells whether groups have lost unsynced writes since it began. The verifiers of
// writes can't show all of that: a write that is repeated after a power cut gets the new one,
// though its first attempt may have turned the holes before it into lost bytes.
type LossWatch struct {
	cluster *cluster
	began   *routes
}

// WatchLosses goes by the map that the client has. If that is old, earlier losses count too.
func (c *Client) WatchLosses(ctx context.Context) (LossWatch, error) {
	began, err := c.cluster.routes(ctx, 0)
	return LossWatch{c.cluster, began}, err
}

// Lost answers for the time up to each group's last reply, since a group serves only clients
// that have its epoch.
func (w LossWatch) Lost(groups []uint32) bool {
	now := w.cluster.current.Load()
	return slices.ContainsFunc(groups, func(id uint32) bool { return now.groups[id].losses != w.began.groups[id].losses })
}
