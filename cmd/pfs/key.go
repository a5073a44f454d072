package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

func keyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Issue and revoke user keys, and replace the cluster key",
		Long: `Issue and revoke user keys, and replace the cluster key. A user key has the rights
of one user, and is for programs that use the cluster without a mount.`,
		Example: "  pfs key issue --user alice --expires 90d\n  pfs key revoke alice.key",
	}
	cmd.AddCommand(keyIssueCommand(), keyShowCommand(), keyRevokeCommand(), keyRotateCommand(), keyRetireCommand())
	return cmd
}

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
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			u, err := findUser(name, groups)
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
			found, err := settings.Find(cluster.Meta, cluster.Key)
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
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote key %s to %s\n", key.User().KeyID, plain(file))
			return nil
		},
	}
	cluster.Add(cmd.Flags())
	cmd.Flags().StringVar(&name, "user", "", "the `user`'s name or uid")
	cmd.Flags().StringSliceVar(&groups, "groups", nil, "`groups` by name or gid, the primary one first (default the user's)")
	cmd.Flags().StringVar(&expires, "expires", "", "how much `time` the key lasts, such as 12h or 90d (default for ever)")
	cobra.CheckErr(cmd.MarkFlagRequired("user"))
	return cmd
}

func keyShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show FILE",
		Short:   "Show whom a key speaks for, without its secret",
		Example: "  pfs key show alice.key",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := auth.Load(args[0])
			if err != nil {
				return err
			}
			u, t := key.User(), newTable()
			if asJSON {
				return printJSON(cmd.OutOrStdout(), struct {
					Secrets int        `json:"secrets"`
					User    *auth.User `json:"user,omitempty"`
				}{key.Secrets(), u})
			}
			if u == nil {
				t.row("Kind", "cluster key")
				t.row("Secrets", fmt.Sprint(key.Secrets()))
				return t.print(cmd.OutOrStdout())
			}
			expires := "never"
			if !u.Expires.IsZero() {
				expires = u.Expires.Local().Format(time.DateTime)
			}
			t.row("Kind", "user key")
			t.row("ID", u.KeyID)
			t.row("User", fmt.Sprint(u.UID, " ", u.Name))
			t.row("Groups", listIDs(u.GIDs))
			t.row("Issued", u.Issued.Local().Format(time.DateTime))
			t.row("Expires", expires)
			return t.print(cmd.OutOrStdout())
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

var keyID = regexp.MustCompile(`^[a-z2-7]{16}$`)

func keyRevokeCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var name string
	cmd := &cobra.Command{
		Use:   "revoke (FILE | ID | --user USER)",
		Short: "End a user key, or all that a user has been issued so far",
		Example: `  pfs key revoke alice.key
  pfs key revoke --user alice`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			revocation := &wire.Revocation{}
			switch {
			case (name == "") == (len(args) == 0):
				return fmt.Errorf("name either a key or --user; see %s --help", cmd.CommandPath())
			case name != "":
				revocation.IssuedBefore = time.Now().UnixNano()
				revocation.Uid, _, err = findUID(name)
			default:
				revocation.KeyId, err = findKeyID(args[0])
			}
			if err == nil {
				_, err = callMeta(cmd.Context(), cluster, wire.Revoke, revocation)
			}
			if err != nil {
				return err
			}
			revoked := "key " + revocation.KeyId
			if name != "" {
				revoked = fmt.Sprintf("all keys that user %d has been issued so far", revocation.Uid)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s.\n", revoked)
			return err
		},
	}
	cluster.Add(cmd.Flags())
	cmd.Flags().StringVar(&name, "user", "", "the `user`'s name or uid")
	return cmd
}

func findKeyID(typed string) (string, error) {
	key, err := auth.Load(typed)
	switch id := strings.ToLower(strings.TrimSpace(typed)); {
	case err != nil && keyID.MatchString(id):
		return id, nil
	case err != nil:
		return "", err
	case key.User() == nil:
		return "", fmt.Errorf("%s is a cluster key: replace it with pfs key rotate", typed)
	}
	return key.User().KeyID, nil
}
