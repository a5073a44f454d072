// Pfscsi is the driver that gives Kubernetes volumes on a pfs cluster.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
)

func main() {
	root := &cobra.Command{
		Use:   "pfscsi",
		Short: "Serve pfs volumes to Kubernetes",
		Long: `pfscsi is a driver for the Container Storage Interface. A volume is a folder with
a quota. Each node has one mount, of which pods get bind mounts.

The Helm chart runs these commands, and you seldom need to type them.`,
	}
	cli.AddLogFormat(root)
	root.AddCommand(controllerCommand(), nodeCommand(), superviseCommand())
	cli.Main(root)
}
