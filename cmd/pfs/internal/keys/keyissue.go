package keys

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

func keyIssueCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var name, expires string
	var groups []string
	cmd := &cobra.Command{
		Use:   "issue --user USER [FILE]",
		Short: "Make a key that has one user's rights",
		Long: `Make a key that has one user's rights, in FILE or else in USER.key.

The user's uid and groups are looked up on this machine, and fixed in the key.
For a user whom this machine doesn't know, give a uid and --groups.`,
		Example: `  pfs key issue --user alice --expires 90d
  pfs key issue --user 1042 --groups 1042,500 job.key`,
		Args: cli.Takes("[FILE]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			u, err := accounts.FindUser(name, groups)
			if err != nil {
				return err
			}
			if expires != "" {
				life, err := str2duration.ParseDuration(strings.ToLower(strings.ReplaceAll(expires, " ", "")))
				if err != nil || life <= 0 {
					return fmt.Errorf("--expires %q is not a length of time, such as 12h or 90d", expires)
				}
				u.Expires = time.Now().Add(life).UTC()
			}
			found, err := locate.FindCluster(cluster)
			if err != nil {
				return err
			}
			key, err := found.Key.Issue(u)
			if err != nil {
				return err
			}
			file := cmp.Or(strings.Join(args, ""), strings.TrimSpace(name)+".key")
			if err := key.Save(file); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote key %s to %s\n", key.User().KeyID, output.Plain(file))
			return nil
		},
	}
	cluster.Add(cmd.Flags())
	cmd.Flags().StringVar(&name, "user", "", "the `user`'s name or uid")
	cmd.Flags().StringSliceVar(&groups, "groups", nil, "`groups` by name or gid, the primary one first (default the user's)")
	cmd.Flags().StringVar(&expires, "expires", "", "`duration` of the key, such as 12h or 90d (default for ever)")
	cobra.CheckErr(cmd.MarkFlagRequired("user"))
	return cmd
}
