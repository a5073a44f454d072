package status

import (
	"fmt"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A status is what pfs status --json prints. Only I/O servers have the state "up",
// because scripts count them by that word.
type status struct {
	Cluster         string        `json:"cluster"`
	Problems        []string      `json:"problems"`
	Warnings        []string      `json:"warnings"`
	Inodes          uint64        `json:"inodes"`
	Sessions        uint32        `json:"sessions"`
	Space           space         `json:"space"`
	MetaSpace       space         `json:"meta_space"`
	Maintenance     bool          `json:"maintenance"`
	SingleCopyFiles uint64        `json:"single_copy_files"`
	Groups          health.Groups `json:"groups"`
	LastBackup      time.Time     `json:"last_backup,omitzero"`
	// DamagedFiles and Metadata are absent if the metadata server is too old to say.
	DamagedFiles *uint64     `json:"damaged_files,omitempty"`
	Metadata     *protection `json:"metadata,omitempty"`
	// Trash is absent if the metadata server is too old to have one.
	Trash *trash `json:"trash,omitempty"`
	// So is Snapshots.
	Snapshots *snapshots `json:"snapshots,omitempty"`
	// And so is Pools.
	Pools pools `json:"pools,omitempty"`
	// Parity is absent until a file has been given that.
	Parity *parity `json:"parity,omitempty"`
	// Tiering is absent while no folder has a rule.
	Tiering *tiering `json:"tiering,omitempty"`
	// FirstDamaged names a few damaged files, for holders of the cluster key.
	FirstDamaged []health.DamagedFile `json:"first_damaged,omitempty"`
	// Behind is the I/O server that has seen later metadata than the metadata server has.
	Behind uint32 `json:"behind_server,omitempty"`
	// Unconfirmed is set after a start, until I/O servers have ruled that out.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Partitions has the lasting failures of clients and I/O servers to reach an I/O server.
	Partitions []partition `json:"partitions,omitempty"`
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
	Role          string      `json:"role"`
	Groups        uint32      `json:"groups"`
	Pool          layout.Pool `json:"pool"`
	FailureDomain string      `json:"failure_domain"`
	FailureHost   string      `json:"failure_host,omitempty"`
	Space         space       `json:"space,omitzero"` // unknown until the server is heard from
	Quarantine    quarantined `json:"quarantine"`

	// heardSinceProbe is set if the server has sent a heartbeat after this machine failed to reach it.
	heardSinceProbe bool
}

// quarantined adds up a server's quarantine, as it last reported that.
type quarantined struct {
	Objects uint64 `json:"objects"`
	Bytes   uint64 `json:"bytes"`
}

func (q quarantined) String() string {
	return fmt.Sprintf("%s (%s)", output.Count(q.Objects, "object"), output.Size(q.Bytes))
}

func statusOf(reply *wire.StatusReply) status {
	s := status{
		Cluster: reply.Cluster, Inodes: reply.Inodes, Sessions: reply.Sessions,
		Space: spaceOf(reply.Space()), MetaSpace: spaceOf(reply.Disk), Servers: []serverStatus{},
		Maintenance: reply.Maintenance, SingleCopyFiles: reply.SingleCopyFiles, Groups: health.GroupsOf(reply.Health), Awaited: reply.Awaited,
		DamagedFiles: reply.DamagedFiles, Metadata: protectionOf(reply), Behind: reply.Behind, Unconfirmed: reply.Unconfirmed,
	}
	s.Partitions, s.Trash, s.Snapshots = partitionsOf(reply), trashOf(reply.Trash), snapshotsOf(reply.Snapshots)
	s.Pools, s.Parity, s.Tiering = poolsOf(reply), parityOf(reply.Parity), tieringOf(reply.Tiering)
	if reply.BackupTime != 0 {
		s.LastBackup = time.Unix(0, reply.BackupTime).UTC().Truncate(time.Second)
	}
	for _, server := range reply.Servers {
		s.Servers = append(s.Servers, serverStatus{
			ID: server.Server.GetId(), Addr: server.Server.GetAddr(), State: health.StateOf(server), Version: server.Version,
			Role: health.RoleOf(server), Groups: server.Groups, FailureDomain: server.Server.GetDomain(), FailureHost: server.Server.GetHost(), Space: spaceOf(server.Disk),
			Pool: server.Server.InPool(), Quarantine: quarantined{server.Quarantined.GetObjects(), server.Quarantined.GetBytes()},
		})
	}
	return s
}
