package keys

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

var keyID = regexp.MustCompile(`^[a-z2-7]{16}$`)

func keyRevokeCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var name string
	cmd := &cobra.Command{
		Use:   "revoke (FILE | ID | --user USER)",
		Short: "End a user key, or all that a user has been issued so far",
		Example: `  pfs key revoke alice.key
  pfs key revoke --user alice`,
		Args: cli.Takes("[FILE|ID]"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			revocation := &wire.Revocation{}
			switch {
			case (name == "") == (len(args) == 0):
				return fmt.Errorf("name either a key or --user; see %s --help", cmd.CommandPath())
			case name != "":
				revocation.IssuedBefore = time.Now().UnixNano()
				revocation.Uid, _, err = accounts.FindUID(name)
			default:
				revocation.KeyId, err = findKeyID(args[0])
			}
			if err == nil {
				_, err = locate.CallMeta(cmd.Context(), cluster, wire.Revoke, revocation)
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
