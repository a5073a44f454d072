package status

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// DfCommand returns the command pfs df.
func DfCommand() *cobra.Command {
	return answerCommand(&cobra.Command{
		Use:   "df [PATH]",
		Short: "Show the space on each server",
		Long: `Show the space on each server. Given a PATH in a mount, or run in one when no
other cluster is named, it shows that mount's cluster and needs no key.

A server's sizes are those of the filesystem that holds its folder, and every copy
of a file counts. The total has the I/O servers that are up and not draining, and
a disk once however many of them share it. pfs quota get shows a folder's limits.`,
		Example: "  pfs df /mnt/pfs\n  pfs df --json",
	}, showDisks)
}

func showDisks(cmd *cobra.Command, a locate.Answer, asJSON bool) error {
	if asJSON {
		return output.PrintJSON(cmd.OutOrStdout(), disksOf(a.Reply))
	}
	return disksOf(a.Reply).print(cmd.OutOrStdout())
}

type disks struct {
	Space     space        `json:"space"`
	MetaSpace space        `json:"meta_space"`
	Servers   []serverDisk `json:"servers"`
}

type serverDisk struct {
	ID    uint32 `json:"id"`
	Addr  string `json:"addr"`
	State string `json:"state"`
	Role  string `json:"role"`
	Space space  `json:"space,omitzero"`
	// SameDiskAs is the first server on this one's disk, if that is another.
	SameDiskAs uint32 `json:"same_disk_as,omitempty"`
}

func disksOf(reply *wire.StatusReply) disks {
	d := disks{Space: spaceOf(reply.Space()), MetaSpace: spaceOf(reply.Disk), Servers: []serverDisk{}}
	first := map[string]uint32{}
	for _, s := range reply.Servers {
		id, disk := s.Server.GetId(), s.Disk.GetId()
		d.Servers = append(d.Servers, serverDisk{id, s.Server.GetAddr(), health.StateOf(s), health.RoleOf(s), spaceOf(s.Disk), first[disk]})
		if disk != "" && first[disk] == 0 {
			first[disk] = id
		}
	}
	return d
}

func (d disks) print(w io.Writer) error {
	t := output.NewTable(output.Left("SERVER"), output.Left("ADDRESS"), output.Right("SIZE"), output.Right("USED"), output.Right("AVAILABLE"), output.Left("USE"), output.Left(""))
	row := func(name, addr string, s space, note string) {
		t.Row(name, addr, s.cell(s.Total), s.cell(s.Used), s.cell(s.Available), s.bar(), note)
	}
	for _, s := range d.Servers {
		var note string
		if s.State != health.Up || s.Role != health.Active {
			note = health.DescribeState(s.State, s.Role)
		} else if s.SameDiskAs != 0 {
			note = fmt.Sprint("same disk as ", s.SameDiskAs)
		}
		row(fmt.Sprint(s.ID), s.Addr, s.Space, note)
	}
	row("total", "", d.Space, "")
	row("meta", "", d.MetaSpace, "")
	return t.Print(w)
}
