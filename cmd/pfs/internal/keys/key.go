package keys

import "github.com/spf13/cobra"

// Command returns the command pfs key.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Issue and revoke user keys, and replace the cluster key",
		Long: `Issue and revoke user keys, and replace the cluster key. A user key has the rights
of one user, and is for that user's programs and mounts.`,
		Example: "  pfs key issue --user alice --expires 90d\n  pfs key revoke alice.key",
	}
	cmd.AddCommand(keyIssueCommand(), keyShowCommand(), keyRevokeCommand(), keyRotateCommand(), keyRetireCommand())
	return cmd
}
