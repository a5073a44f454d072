package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/admin"
)

type treeTotals struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Apparent int64  `json:"apparent_bytes"`
	Files    int64  `json:"files"`
	Folders  int64  `json:"folders"`
	Unlisted int64  `json:"unlisted_folders"`
}

func duCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "du PATH",
		Short: "Add up a folder and all below it",
		Long: `Add up a folder and all below it: the bytes that one copy of its files takes,
their apparent size, and how many files and folders there are. The metadata
server does the walking. A file with several names counts once.

This needs a key, for a path inside a mount too. With a user key, the content of
folders that the user may not list is left out, and the exit status is 1.`,
		Example: "  pfs du /mnt/pfs/run",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, ino, err := findInode(cmd.Context(), flags, args[0])
			if err != nil {
				return err
			}
			meta, err := dialMeta(cluster)
			if err != nil {
				return err
			}
			defer meta.Close()
			t, err := admin.Du(cmd.Context(), meta, ino)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), treeTotals{args[0], t.Bytes, t.Apparent, t.Files, t.Folders, t.Unlisted})
			} else {
				table := newTable(cmd.OutOrStdout())
				fmt.Fprintln(table, "USED\tAPPARENT\tFILES\tFOLDERS\tPATH")
				fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", humanSize(uint64(t.Bytes)), humanSize(uint64(t.Apparent)), t.Files, t.Folders, plain(args[0]))
				err = table.Flush()
			}
			if err == nil && t.Unlisted > 0 {
				err = fmt.Errorf("the totals lack the content of %s that this key may not list", count(uint64(t.Unlisted), "folder"))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	flags.Add(cmd.Flags())
	return cmd
}
