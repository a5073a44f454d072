package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/auth"
)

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
