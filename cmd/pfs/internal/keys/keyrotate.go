package keys

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/auth"
)

func keyRotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate FILE",
		Short: "Add a new secret to the cluster key",
		Long: `Add a new secret to the cluster key, beside the old one.

Copy the file over the old one on every server and mount, which notice within a
second. Then issue new user keys, and run pfs key retire.`,
		Example: "  pfs key rotate cluster.key",
		Args:    cli.Takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := auth.LoadCluster(args[0])
			if err == nil {
				key, err = key.Rotate()
			}
			if err != nil {
				return err
			}
			return replaceKey(cmd, key, args[0], "Added a secret to")
		},
	}
}

func keyRetireCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retire FILE",
		Short: "Drop the cluster key's old secrets",
		Long: `Drop all of the cluster key's secrets but the newest.

Once the file is on every server, the old cluster key is refused, and so is every
user key that was issued before pfs key rotate.`,
		Example: "  pfs key retire cluster.key",
		Args:    cli.Takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := auth.LoadCluster(args[0])
			if err != nil {
				return err
			}
			return replaceKey(cmd, key.Retire(), args[0], "Kept only the newest secret in")
		},
	}
}

func replaceKey(cmd *cobra.Command, key auth.Key, file, change string) error {
	if err := key.Replace(file); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s %s: copy it to every server and mount.\n", change, output.Plain(file))
	return err
}
