package object

import (
	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/rpc"
)

// pathTo returns the connections to another I/O server. Any third one may relay them. The metadata
// server comes last, since it has other work, but it is all that a cluster of two servers has.
func (s *Server) pathTo(c Config, server uint32, addr string) *reach.Path {
	cluster := c.Folder.Label().Cluster
	endpoint := func(server uint32, addr string) rpc.Endpoint {
		return rpc.Endpoint{Addr: addr, Dial: c.Dial, Key: c.Key, Want: rpc.Identity{Cluster: cluster, Server: server}}
	}
	return reach.New(reach.Config{Server: endpoint(server, addr), Log: c.Log, Relays: func() [][]rpc.Endpoint {
		var others []rpc.Endpoint
		for id, addr := range s.views.Current().Others() {
			if id != server {
				others = append(others, endpoint(id, addr))
			}
		}
		return [][]rpc.Endpoint{others, {endpoint(0, c.Meta)}}
	}})
}
