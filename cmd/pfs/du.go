package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/admin"
)

type treeTotals struct {
	jsonPath
	Used     int64 `json:"used_bytes"`
	Apparent int64 `json:"apparent_bytes"`
	Files    int64 `json:"files"`
	Folders  int64 `json:"folders"`
	Unlisted int64 `json:"unlisted_folders"`
}

func duCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "du PATH...",
		Short: "Add up a folder and all below it",
		Long: `Add up a folder and all below it: the bytes that one copy of its files takes,
their apparent size, and how many files and folders there are. The metadata
server does the walking. A file with several names counts once for each PATH.

This needs a key. With a user key, the content of folders that the user may not
list is left out, and the exit status is 1.

` + pathHelp,
		Example: "  pfs du /mnt/pfs/projects/*\n  pfs du --json pfs:/run",
		Args:    cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) error {
			var failures []error
			var trees []treeTotals
			t := newTable(right("USED"), right("APPARENT"), right("FILES"), right("FOLDERS"), left("PATH"))
			for _, typed := range paths {
				tree, err := addUp(cmd.Context(), flags, typed)
				if err != nil {
					failures = append(failures, err)
					continue
				}
				trees = append(trees, tree)
				t.row(humanSize(tree.Used), humanSize(tree.Apparent), fmt.Sprint(tree.Files), fmt.Sprint(tree.Folders), typed)
				if tree.Unlisted > 0 {
					failures = append(failures, fmt.Errorf("%s: the totals lack the content of %s that this key may not list", plain(typed), count(tree.Unlisted, "folder")))
				}
			}
			if len(trees) > 0 && asJSON {
				failures = append(failures, printJSON(cmd.OutOrStdout(), map[string][]treeTotals{"totals": trees}))
			} else if len(trees) > 0 {
				failures = append(failures, t.print(cmd.OutOrStdout()))
			}
			return errors.Join(slices.CompactFunc(failures, sameText)...)
		},
	}
	addJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

// sameText is true of the failures of many paths that lack the same key or server.
func sameText(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

func addUp(ctx context.Context, flags cli.ClusterFlags, typed string) (treeTotals, error) {
	at, err := locate(flags, typed)
	if err != nil {
		return treeTotals{}, err
	}
	ino, err := at.inode(ctx)
	if err != nil {
		return treeTotals{}, err
	}
	meta, err := dialMeta(at.cluster)
	if err != nil {
		return treeTotals{}, err
	}
	defer meta.Close()
	t, err := admin.Du(ctx, meta, ino)
	if err != nil {
		return treeTotals{}, at.explain(err)
	}
	return treeTotals{pathOf(at.name), t.Bytes, t.Apparent, t.Files, t.Folders, t.Unlisted}, nil
}
