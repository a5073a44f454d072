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
		Long: `pfs shows and manages a pfs cluster, and copies files in and out of it.

Given a path inside a mount, it finds that mount's cluster. Otherwise the cluster
is the one that --meta and --key name, or PFS_META and PFS_KEY, or the config file;
or else that of the current folder's mount; or else this user's embedded one. A
path in it is written pfs:/from/the/root.`,
		Example: `  pfs status /mnt/pfs
  pfs layout set --stripe-size 4M --copies 2 /mnt/pfs/run
  pfs cp -r results pfs:/run`,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Look:", statusCommand(), topCommand(), dfCommand(), duCommand())
	group("Files:", cpCommand(), layoutCommand(), migrateCommand(), quotaCommand())
	group("Keys:", keygenCommand(), keyCommand())
	group("Servers:", drainCommand(), removeCommand(), rebalanceCommand(), maintenanceCommand(), upgradeCommand())
	group("Upkeep:", damagedCommand(), fsckCommand(), scrubCommand(), backupCommand(), recoverCommand(), quarantineCommand())
	cli.Main(root)
}
