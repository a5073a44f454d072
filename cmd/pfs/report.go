package main

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A status is what pfs status --json prints. Only in Servers is a state "up", for
// scripts that count them.
type status struct {
	Cluster         string      `json:"cluster"`
	Problems        []string    `json:"problems"`
	Inodes          uint64      `json:"inodes"`
	Sessions        uint32      `json:"sessions"`
	Space           space       `json:"space"`
	MetaSpace       space       `json:"meta_space"`
	Maintenance     bool        `json:"maintenance"`
	SingleCopyFiles uint64      `json:"single_copy_files"`
	Groups          groupHealth `json:"groups"`
	LastBackup      time.Time   `json:"last_backup,omitzero"`
	// Awaited has the servers that must report before a restored cluster serves.
	Awaited     []uint32       `json:"awaited,omitempty"`
	MetaServers []metaStatus   `json:"meta_servers"`
	Servers     []serverStatus `json:"servers"`
}

type metaStatus struct {
	Addr    string `json:"addr"`
	State   string `json:"state"`
	Version string `json:"version,omitempty"`
	reach
}

type serverStatus struct {
	ID      uint32 `json:"id"`
	Addr    string `json:"addr"`
	State   string `json:"state"`
	Version string `json:"version,omitempty"`
	reach
	Role          string `json:"role"`
	Groups        uint32 `json:"groups"`
	FailureDomain string `json:"failure_domain"`
	Space         space  `json:"space,omitzero"` // unknown until the server is heard from
}

// The states and roles of servers.
const (
	up       = "up"
	down     = "down"
	active   = "active"
	standby  = "standby"
	unknown  = "unknown"
	draining = "draining"
	drained  = "drained"
)

func statusOf(reply *wire.StatusReply) status {
	s := status{
		Cluster: reply.Cluster, Inodes: reply.Inodes, Sessions: reply.Sessions,
		Space: spaceOf(reply.Space()), MetaSpace: spaceOf(reply.Disk), Servers: []serverStatus{},
		Maintenance: reply.Maintenance, SingleCopyFiles: reply.SingleCopyFiles, Groups: healthOf(reply.Health), Awaited: reply.Awaited,
	}
	if reply.BackupTime != 0 {
		s.LastBackup = time.Unix(0, reply.BackupTime).UTC().Truncate(time.Second)
	}
	for _, server := range reply.Servers {
		s.Servers = append(s.Servers, serverStatus{
			ID: server.Server.GetId(), Addr: server.Server.GetAddr(), State: stateOf(server), Version: server.Version,
			Role: roleOf(server), Groups: server.Groups, FailureDomain: server.Server.GetDomain(), Space: spaceOf(server.Disk),
		})
	}
	return s
}

func stateOf(server *wire.ServerStatus) string {
	if server.Up {
		return up
	}
	return down
}

func roleOf(server *wire.ServerStatus) string {
	switch {
	case !server.Draining():
		return active
	case server.Groups > 0:
		return draining
	}
	return drained
}
