// Package snapshots has pfs snapshot, which takes, lists, compares and deletes the snapshots of a folder.
package snapshots

import (
	"io"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// pathHelp ends the help of each command.
const pathHelp = `A FOLDER is inside a mount, where the command has your own rights and needs no
key. Or it is written pfs:/from/the/root, and the command has those of the key.`

// Command returns the command pfs snapshot.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Keep a folder as it is now",
		Long: `A snapshot keeps a folder, with all below it, as it was at one moment. Read it
with any program at FOLDER/.snapshots/NAME. It takes only the space of what
changes later, and nobody can change it.

` + pathHelp,
		Example: `  pfs snapshot create /mnt/pfs/home monday
  cp -a /mnt/pfs/home/.snapshots/monday/notes.txt /mnt/pfs/home/
  pfs snapshot schedule --hourly 24 --daily 7 /mnt/pfs/home`,
	}
	cmd.AddCommand(createCommand(), listCommand(), diffCommand(), deleteCommand(), scheduleCommand())
	return cmd
}

// common has the flags that all the commands have.
type common struct {
	cluster cli.ClusterFlags
	asJSON  bool
}

func (c *common) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Long += "\n\n" + pathHelp
	output.AddJSONFlag(cmd, &c.asJSON)
	c.cluster.Add(cmd.Flags())
	return cmd
}

type message[M any] interface {
	*M
	proto.Message
}

// run runs a command on a folder, and visits each message of its output.
func run[M any, P message[M]](cmd *cobra.Command, at locate.Place, action *wire.SnapshotCommand, visit func(P) error) error {
	c := &wire.Command{Kind: &wire.Command_Snapshot{Snapshot: action}}
	if err := c.Check(); err != nil {
		return err
	}
	return at.Explain(at.Run(cmd.Context(), c, func(out io.Reader) error { return admin.EachMessage[M, P](out, visit) }))
}

// nameOf takes off what a shell's completion adds to a snapshot's name.
func nameOf(typed string) []byte {
	name := strings.TrimRight(typed, "/")
	if _, after, found := strings.Cut(name, wire.SnapshotsEntry+"/"); found && strings.HasPrefix(strings.TrimPrefix(name, "./"), wire.SnapshotsEntry) {
		name = after
	}
	return []byte(name)
}

// placeOf returns where a folder's snapshot is read.
func placeOf(folder locate.Place, name []byte) locate.Place {
	folder.Name = strings.TrimRight(folder.Name, "/")
	return folder.Child(wire.SnapshotsEntry + "/" + string(name))
}
