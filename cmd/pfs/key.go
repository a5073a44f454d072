package main

import (
	"cmp"
	"fmt"
	"os/user"
	"regexp"
	"slices"
	"strconv"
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
	cmd := &cobra.Command{Use: "key", Short: "Issue and revoke user keys, and replace the cluster key"}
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
		Args: cobra.MaximumNArgs(1),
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

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

// findUID returns the uid of a name or number, and its account if there is one here.
func findUID(name string) (uint32, *user.User, error) {
	name = strings.TrimSpace(name)
	if uid, ok := parseID(name); ok {
		account, _ := user.LookupId(name)
		return uid, account, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return 0, nil, fmt.Errorf("this machine has no user %q: give the uid instead", name)
	}
	uid, _ := parseID(account.Uid)
	return uid, account, nil
}

func findUser(name string, groups []string) (u auth.User, err error) {
	var account *user.User
	if u.UID, account, err = findUID(name); err != nil {
		return u, err
	}
	if account != nil {
		u.Name = account.Username
	}
	if len(groups) == 0 && account == nil {
		return u, fmt.Errorf("this machine has no user %d: give --groups too", u.UID)
	}
	if len(groups) == 0 {
		if groups, err = account.GroupIds(); err != nil {
			return u, fmt.Errorf("the groups of %s are not known: %w; give --groups", u.Name, err)
		}
		groups = append([]string{account.Gid}, groups...)
	}
	for _, group := range groups {
		gid, ok := parseID(strings.TrimSpace(group))
		if !ok {
			found, err := user.LookupGroup(strings.TrimSpace(group))
			if err != nil {
				return u, fmt.Errorf("this machine has no group %q: give the gid instead", group)
			}
			gid, _ = parseID(found.Gid)
		}
		if !slices.Contains(u.GIDs, gid) {
			u.GIDs = append(u.GIDs, gid)
		}
	}
	return u, nil
}

func keyShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show FILE",
		Short:   "Show whom a key speaks for, without its secret",
		Example: "  pfs key show alice.key",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := auth.Load(args[0])
			if err != nil {
				return err
			}
			u, table := key.User(), newTable(cmd.OutOrStdout())
			if asJSON {
				return printJSON(cmd.OutOrStdout(), struct {
					Secrets int        `json:"secrets"`
					User    *auth.User `json:"user,omitempty"`
				}{key.Secrets(), u})
			}
			if u == nil {
				fmt.Fprintf(table, "Kind\tcluster key\nSecrets\t%d\n", key.Secrets())
				return table.Flush()
			}
			expires := "never"
			if !u.Expires.IsZero() {
				expires = u.Expires.Local().Format(time.DateTime)
			}
			fmt.Fprintf(table, "Kind\tuser key\nID\t%s\nUser\t%d %s\nGroups\t%s\nIssued\t%s\nExpires\t%s\n", plain(u.KeyID), u.UID, plain(u.Name),
				strings.Trim(fmt.Sprint(u.GIDs), "[]"), u.Issued.Local().Format(time.DateTime), expires)
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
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
		Args: cobra.MaximumNArgs(1),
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

func keyRotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate FILE",
		Short: "Add a new secret to the cluster key",
		Long: `Add a new secret to the cluster key, beside the old one.

Copy the file over the old one on every server and mount, which notice within a
second. Then issue new user keys, and run pfs key retire.`,
		Example: "  pfs key rotate cluster.key",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			key, err := auth.LoadCluster(args[0])
			if err == nil {
				key, err = key.Rotate()
			}
			if err != nil {
				return err
			}
			return key.Replace(args[0])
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
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			key, err := auth.LoadCluster(args[0])
			if err != nil {
				return err
			}
			return key.Retire().Replace(args[0])
		},
	}
}
