// Package trash has pfs trash, which lists and restores what was removed.
package trash

import (
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// pathHelp ends the help of each command.
const pathHelp = locate.PathHelp + `
In a mount the command has your own rights, and needs no key. Otherwise it has
those of the key.`

// Command returns the command pfs trash.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trash",
		Short: "List and restore what was removed",
		Long: `What is removed, or replaced by a rename, stays in the trash for a while. It
counts against no quota, and leaves early if its room is needed. You can list and
restore what you own, and what was in a folder that you own.

` + pathHelp,
		Example: `  pfs trash list /mnt/pfs/run
  pfs trash restore /mnt/pfs/run/results`,
	}
	cmd.AddCommand(listCommand(), restoreCommand(), emptyCommand(), setCommand())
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
