package status

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// DfCommand returns the command pfs df.
func DfCommand() *cobra.Command {
	var inodes bool
	cmd := answerCommand(&cobra.Command{
		Use:   "df [PATH]",
		Short: "Show the space on each server",
		Long: `Show the space on each server. Given a PATH in a mount, or run in one when no
other cluster is named, it shows that mount's cluster and needs no key.

A server's sizes are those of the filesystem that holds its folder, and every copy
of a file counts. The total has the I/O servers that are up and not draining, and
a disk once however many of them share it. Each pool has such a total too, if there
are pools. pfs quota get shows a folder's limits.

A disk can also run out of inodes, of which each copy of an object takes two. With
--inodes it shows those, or a dash for a filesystem that has no fixed number.`,
		Example: "  pfs df /mnt/pfs\n  pfs df --inodes\n  pfs df --json",
	}, func(cmd *cobra.Command, a locate.Answer, asJSON bool) error {
		if asJSON {
			return output.PrintJSON(cmd.OutOrStdout(), disksOf(a.Reply))
		}
		return disksOf(a.Reply).print(cmd.OutOrStdout(), inodes)
	})
	cmd.Flags().BoolVarP(&inodes, "inodes", "i", false, "show the inodes of the disks in place of their bytes")
	return cmd
}

type disks struct {
	Space     space        `json:"space"`
	MetaSpace space        `json:"meta_space"`
	Servers   []serverDisk `json:"servers"`
	// Pools is absent if the metadata server is too old to have any.
	Pools pools `json:"pools,omitempty"`
}

type serverDisk struct {
	ID    uint32 `json:"id"`
	Addr  string `json:"addr"`
	State string `json:"state"`
	Role  string `json:"role"`
	Space space  `json:"space,omitzero"`
	// SameDiskAs is the first server on this one's disk, if that is another.
	SameDiskAs uint32      `json:"same_disk_as,omitempty"`
	Pool       layout.Pool `json:"pool"`
}

func disksOf(reply *wire.StatusReply) disks {
	d := disks{Space: spaceOf(reply.Space()), MetaSpace: spaceOf(reply.Disk), Servers: []serverDisk{}, Pools: poolsOf(reply)}
	first := map[string]uint32{}
	for _, s := range reply.Servers {
		id, disk := s.Server.GetId(), s.Disk.GetId()
		d.Servers = append(d.Servers, serverDisk{id, s.Server.GetAddr(), health.StateOf(s), health.RoleOf(s), spaceOf(s.Disk), first[disk], s.Server.InPool()})
		if disk != "" && first[disk] == 0 {
			first[disk] = id
		}
	}
	return d
}

func (d disks) print(w io.Writer, inodes bool) error {
	size, cells := "SIZE", space.byteCells
	if inodes {
		size, cells = "INODES", space.inodeCells
	}
	t := output.NewTable(slices.Concat([]output.Column{output.Left("SERVER"), output.Left("ADDRESS")}, d.Pools.column(),
		[]output.Column{output.Right(size), output.Right("USED"), output.Right("AVAILABLE"), output.Left("USE"), output.Left("")})...)
	row := func(name, addr string, pool layout.Pool, s space, note string) {
		if note == "" && s.shortOfInodes() {
			note = "short of inodes"
		}
		t.Row(slices.Concat([]string{name, addr}, d.Pools.cell(pool), cells(s), []string{note})...)
	}
	for _, s := range d.Servers {
		var note string
		if s.State != health.Up || s.Role != health.Active {
			note = health.DescribeState(s.State, s.Role)
		} else if s.SameDiskAs != 0 {
			note = fmt.Sprint("same disk as ", s.SameDiskAs)
		}
		row(fmt.Sprint(s.ID), s.Addr, s.Pool, s.Space, note)
	}
	if d.Pools.shown() {
		for _, p := range d.Pools {
			row("pool", "", p.Name, p.Space, "")
		}
	}
	row("total", "", "", d.Space, "")
	row("meta", "", "", d.MetaSpace, "")
	return t.Print(w)
}
