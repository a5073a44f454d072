package status

import (
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// answerCommand makes cmd show the status of the cluster that its path is in.
func answerCommand(cmd *cobra.Command, show func(cmd *cobra.Command, a locate.Answer, asJSON bool) error) *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	flags.Add(cmd.Flags())
	output.AddJSONFlag(cmd, &asJSON)
	cmd.Args = cli.Takes("[PATH]")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		at, err := locate.Cluster(flags, args)
		if err != nil {
			return err
		}
		a, err := at.AskStatus(cmd.Context())
		if err != nil {
			return err
		}
		return show(cmd, a, asJSON)
	}
	return cmd
}
