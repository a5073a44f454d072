package keys

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/auth"
)

type keyReport struct {
	Kind string `json:"kind"`
	// Secrets is set for a cluster key, and the other fields for a user key.
	Secrets int       `json:"secrets,omitempty"`
	ID      string    `json:"id,omitempty"`
	User    string    `json:"user,omitempty"`
	UID     *uint32   `json:"uid,omitempty"`
	GIDs    []uint32  `json:"gids,omitempty"`
	Issued  time.Time `json:"issued,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

func reportKey(key auth.Key) keyReport {
	u := key.User()
	if u == nil {
		return keyReport{Kind: "cluster", Secrets: key.Secrets()}
	}
	return keyReport{Kind: "user", ID: u.KeyID, User: u.Name, UID: &u.UID, GIDs: u.GIDs, Issued: u.Issued, Expires: u.Expires}
}

func keyShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show FILE",
		Short:   "Show whom a key speaks for, without its secret",
		Example: "  pfs key show alice.key",
		Args:    cli.Takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := auth.Load(args[0])
			if err != nil {
				return err
			}
			u, t := key.User(), output.NewTable()
			if asJSON {
				return output.PrintJSON(cmd.OutOrStdout(), reportKey(key))
			}
			if u == nil {
				t.Row("Kind", "cluster key")
				t.Row("Secrets", fmt.Sprint(key.Secrets()))
				return t.Print(cmd.OutOrStdout())
			}
			expires := "never"
			if !u.Expires.IsZero() {
				expires = u.Expires.Local().Format(time.DateTime)
			}
			t.Row("Kind", "user key")
			t.Row("ID", u.KeyID)
			t.Row("User", fmt.Sprint(u.UID, " ", u.Name))
			t.Row("Groups", output.IDs(u.GIDs))
			t.Row("Issued", u.Issued.Local().Format(time.DateTime))
			t.Row("Expires", expires)
			return t.Print(cmd.OutOrStdout())
		},
	}
	output.AddJSONFlag(cmd, &asJSON)
	return cmd
}
