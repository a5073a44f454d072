// Pfs shows and manages a pfs cluster.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
)

func main() {
	root := &cobra.Command{
		Use:   "pfs",
		Short: "Show and manage a pfs cluster",
		Long: `pfs shows and manages a pfs cluster.

The cluster is the one that --meta and --key name, or PFS_META and PFS_KEY, or
else this user's embedded one.`,
	}
	root.AddCommand(keygenCommand(), keyCommand(), statusCommand(), layoutCommand())
	root.AddCommand(fsckCommand(), scrubCommand(), backupCommand(), migrateCommand())
	root.AddCommand(drainCommand(), removeCommand(), rebalanceCommand(), maintenanceCommand())
	root.AddCommand(quotaCommand(), duCommand())
	cli.Main(root)
}
