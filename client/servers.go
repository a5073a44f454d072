package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pfs/pfs/layout"
)

// A ServerState says whether an I/O server is serving.
type ServerState string

// The states of a server, as the metadata server sees them.
const (
	ServerUp   ServerState = "up"
	ServerDown ServerState = "down"
)

// A Server describes an I/O server.
type Server struct {
	// ID is the number by which a layout names the server.
	ID layout.ServerID `json:"id"`
	// Addr is the host:port that clients dial.
	Addr string `json:"addr"`
	// State says whether the metadata server hears from it.
	State ServerState `json:"state"`
	// Draining is set for a server that is being emptied, or has been. It takes no
	// new files, so a layout can't name it.
	Draining bool `json:"draining"`
	// FailureDomain is the same for servers that fail together. By default it is the host.
	FailureDomain string `json:"failure_domain"`
	// Pool is the one that a layout must have to use the server.
	Pool layout.Pool `json:"pool"`

	// Disk is the same for servers that share one, whose space counts only once.
	Disk string `json:"disk"`
	// Total, Used and Available are bytes of that disk, as df shows them and as
	// the server last reported them.
	Total     int64 `json:"total_bytes"`
	Used      int64 `json:"used_bytes"`
	Available int64 `json:"available_bytes"`
	// Inodes and AvailableInodes are those of that disk, of which each object takes two.
	// Both are 0 if its filesystem has no fixed number of inodes.
	Inodes          int64 `json:"total_inodes"`
	AvailableInodes int64 `json:"available_inodes"`
}

// Servers returns the cluster's I/O servers, sorted by id.
func (c *Client) Servers(ctx context.Context) ([]Server, error) {
	if err := c.handles.ready(ctx); err != nil {
		return nil, fmt.Errorf("pfs: list servers: %w", err)
	}
	status, err := c.engine.Status(ctx)
	if err != nil {
		return nil, fmt.Errorf("pfs: list servers: %w", cause(err))
	}
	servers := make([]Server, len(status.Servers))
	for i, s := range status.Servers {
		server, disk := s.GetServer(), s.GetDisk()
		servers[i] = Server{
			ID: layout.ServerID(server.GetId()), Addr: server.GetAddr(), State: ServerDown, Draining: s.Draining(), FailureDomain: server.GetDomain(), Pool: server.InPool(),
			Disk: disk.GetId(), Total: int64(disk.GetTotal()), Used: int64(disk.GetTotal() - disk.GetFree()), Available: int64(disk.GetAvailable()),
			Inodes: int64(disk.GetInodes()), AvailableInodes: int64(disk.GetAvailableInodes()),
		}
		if s.Up {
			servers[i].State = ServerUp
		}
	}
	slices.SortFunc(servers, func(a, b Server) int { return cmp.Compare(a.ID, b.ID) })
	return servers, nil
}
