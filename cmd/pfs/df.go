package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/internal/wire"
)

func dfCommand() *cobra.Command {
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

func showDisks(cmd *cobra.Command, a answer, asJSON bool) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), disksOf(a.reply))
	}
	return disksOf(a.reply).print(cmd.OutOrStdout())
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
		d.Servers = append(d.Servers, serverDisk{id, s.Server.GetAddr(), stateOf(s), roleOf(s), spaceOf(s.Disk), first[disk]})
		if disk != "" && first[disk] == 0 {
			first[disk] = id
		}
	}
	return d
}

func (d disks) print(w io.Writer) error {
	t := newTable(left("SERVER"), left("ADDRESS"), right("SIZE"), right("USED"), right("AVAILABLE"), left("USE"), left(""))
	row := func(name, addr string, s space, note string) {
		t.row(name, addr, s.cell(s.Total), s.cell(s.Used), s.cell(s.Available), s.bar(), note)
	}
	for _, s := range d.Servers {
		var note string
		if s.State != up || s.Role != active {
			note = describeState(s.State, s.Role)
		} else if s.SameDiskAs != 0 {
			note = fmt.Sprint("same disk as ", s.SameDiskAs)
		}
		row(fmt.Sprint(s.ID), s.Addr, s.Space, note)
	}
	row("total", "", d.Space, "")
	row("meta", "", d.MetaSpace, "")
	return t.print(w)
}
