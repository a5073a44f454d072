package snapshots

import (
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/wire"
)

func deleteCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "delete FOLDER NAME...",
		Short: "Delete snapshots",
		Long: `Delete snapshots of FOLDER, for good. Their space is freed in the background. The
folder's owner may delete those that the owner has taken, and root any.

` + pathHelp,
		Example: "  pfs snapshot delete /mnt/pfs/home monday",
		Args:    cli.Takes("FOLDER", "NAME..."),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Path(cluster, args[0])
			for i := 1; i < len(args) && err == nil; i++ {
				err = run(cmd, at, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Delete{Delete: nameOf(args[i])}}, func(*wire.Empty) error { return nil })
			}
			return err
		},
	}
	cluster.Add(cmd.Flags())
	return cmd
}
