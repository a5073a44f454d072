// Pfs shows and manages a pfs cluster.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/backups"
	"github.com/pfs/pfs/cmd/pfs/internal/files"
	"github.com/pfs/pfs/cmd/pfs/internal/find"
	"github.com/pfs/pfs/cmd/pfs/internal/keys"
	"github.com/pfs/pfs/cmd/pfs/internal/layouts"
	"github.com/pfs/pfs/cmd/pfs/internal/quota"
	"github.com/pfs/pfs/cmd/pfs/internal/repair"
	"github.com/pfs/pfs/cmd/pfs/internal/servers"
	"github.com/pfs/pfs/cmd/pfs/internal/snapshots"
	"github.com/pfs/pfs/cmd/pfs/internal/status"
	"github.com/pfs/pfs/cmd/pfs/internal/tiers"
	"github.com/pfs/pfs/cmd/pfs/internal/top"
	"github.com/pfs/pfs/cmd/pfs/internal/trash"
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
	group("Look:", status.Command(), top.Command(), status.DfCommand(), files.DuCommand(), find.Command())
	group("Files:", files.CpCommand(), find.RmCommand(), trash.Command(), snapshots.Command(), layouts.Command(), layouts.MigrateCommand(), tiers.Command(), quota.Command())
	group("Keys:", keys.KeygenCommand(), keys.Command())
	group("Servers:", servers.DrainCommand(), servers.RemoveCommand(), servers.RebalanceCommand(), servers.MaintenanceCommand(), servers.UpgradeCommand())
	group("Upkeep:", repair.DamagedCommand(), repair.FsckCommand(), repair.ScrubCommand(), backups.Command(), repair.RecoverCommand(), repair.QuarantineCommand())
	args, refusal := find.Respell(os.Args[1:])
	root.SetArgs(args)
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return refusal }
	cli.Main(root)
}
