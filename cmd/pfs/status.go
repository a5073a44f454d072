package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/wire"
)

func statusCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's servers, space and copies",
		Long: `Show the cluster's servers, its space, and how its copies stand.

A server's sizes are those of the filesystem that holds its folder. The total
counts servers that are up and not draining, and a disk once however many of them
share it.

Copies are counted by group: the objects that the same servers hold. A group is
degraded while it has fewer current copies on running servers than it should, and
unavailable while it has none.`,
		Example: `  pfs status
  pfs status --json --meta head:3334 --key cluster.key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reply, err := callMeta(cmd.Context(), cluster, wire.Status, &wire.Empty{})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), statusOf(reply))
			}
			return statusOf(reply).print(cmd.OutOrStdout())
		},
	}
	cluster.Add(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with sizes in bytes")
	return cmd
}

type status struct {
	Cluster         string      `json:"cluster"`
	Inodes          uint64      `json:"inodes"`
	Sessions        uint32      `json:"sessions"`
	Space           space       `json:"space"`
	MetaSpace       space       `json:"meta_space"`
	Maintenance     bool        `json:"maintenance"`
	SingleCopyFiles uint64      `json:"single_copy_files"`
	Groups          groupHealth `json:"groups"`
	LastBackup      time.Time   `json:"last_backup,omitzero"`
	// Awaited has the servers that must report before a restored cluster serves.
	Awaited []uint32       `json:"awaited,omitempty"`
	Servers []serverStatus `json:"servers"`
}

type serverStatus struct {
	ID            uint32 `json:"id"`
	Addr          string `json:"addr"`
	State         string `json:"state"`
	Role          string `json:"role"`
	Groups        uint32 `json:"groups"`
	FailureDomain string `json:"failure_domain"`
	Space         space  `json:"space,omitzero"` // unknown until the server is heard from
}

type space struct {
	Size      uint64 `json:"size"`
	Used      uint64 `json:"used"`
	Available uint64 `json:"available"`
}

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
		state := "down"
		if server.Up {
			state = "up"
		}
		s.Servers = append(s.Servers, serverStatus{
			ID: server.Server.GetId(), Addr: server.Server.GetAddr(), State: state, Role: roleOf(server), Groups: server.Groups,
			FailureDomain: server.Server.GetDomain(), Space: spaceOf(server.Disk),
		})
	}
	return s
}

const roleActive = "active"

func roleOf(server *wire.ServerStatus) string {
	switch {
	case !server.Draining():
		return roleActive
	case server.Groups > 0:
		return "draining"
	}
	return "drained"
}

func spaceOf(d *wire.Disk) space {
	return space{Size: d.GetTotal(), Used: d.GetTotal() - d.GetFree(), Available: d.GetAvailable()}
}

func (s status) print(w io.Writer) error {
	table := newTable(w)
	fmt.Fprintf(table, "Cluster\t%s\nInodes\t%d\nClients\t%d\n", plain(s.Cluster), s.Inodes, s.Sessions)
	fmt.Fprintf(table, "Data\t%s\nMetadata\t%s\n", s.Space.summary(), s.MetaSpace.summary())
	s.printHealth(table)
	fmt.Fprintln(table)
	if len(s.Servers) == 0 {
		fmt.Fprintln(table, "No I/O server has joined: start pfsd io.")
		return table.Flush()
	}
	fmt.Fprintln(table, "ID\tADDRESS\tSTATE\tSIZE\tUSED\tAVAILABLE\tFAILURE DOMAIN")
	for _, server := range s.Servers {
		if server.Role != roleActive {
			server.State += ", " + server.Role
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", server.ID, plain(server.Addr), server.State, server.Space.cells(), plain(server.FailureDomain))
	}
	return table.Flush()
}

func (s space) summary() string {
	return humanSize(s.Available) + " available of " + humanSize(s.Size)
}

func (s space) cells() string {
	if s.Size == 0 {
		return "-\t-\t-"
	}
	return humanSize(s.Size) + "\t" + humanSize(s.Used) + "\t" + humanSize(s.Available)
}
