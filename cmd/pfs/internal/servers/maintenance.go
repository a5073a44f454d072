package servers

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/wire"
)

// MaintenanceCommand returns the command pfs maintenance.
func MaintenanceCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "maintenance on|off",
		Short: "Hold back the copying of data from servers that are away",
		Long: `While maintenance is on, an I/O server may stay away for any time without its
data being copied anew to the others. Copies still take over from it, and it
still catches up when it returns.`,
		Example:   "  pfs maintenance on\n  pfs maintenance off",
		Args:      cli.Takes("on or off"),
		ValidArgs: []string{"on", "off"},
		RunE: func(cmd *cobra.Command, args []string) error {
			word := strings.ToLower(strings.TrimSpace(args[0]))
			if word != "on" && word != "off" {
				return fmt.Errorf("maintenance is on or off, not %q", args[0])
			}
			if _, err := locate.CallMeta(cmd.Context(), cluster, wire.Maintenance, &wire.MaintenanceRequest{On: word == "on"}); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Maintenance is %s.\n", word)
			return err
		},
	}
	cluster.Add(cmd.Flags())
	return cmd
}
