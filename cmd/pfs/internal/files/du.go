package files

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
)

type treeTotals struct {
	output.JSONPath
	Used     int64 `json:"used_bytes"`
	Apparent int64 `json:"apparent_bytes"`
	Files    int64 `json:"files"`
	Folders  int64 `json:"folders"`
	Unlisted int64 `json:"unlisted_folders"`
}

// DuCommand returns the command pfs du.
func DuCommand() *cobra.Command {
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

` + locate.PathHelp,
		Example: "  pfs du /mnt/pfs/projects/*\n  pfs du --json pfs:/run",
		Args:    cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) error {
			var failures []error
			var trees []treeTotals
			t := output.NewTable(output.Right("USED"), output.Right("APPARENT"), output.Right("FILES"), output.Right("FOLDERS"), output.Left("PATH"))
			for _, typed := range paths {
				tree, err := addUp(cmd.Context(), flags, typed)
				if err != nil {
					failures = append(failures, err)
					continue
				}
				trees = append(trees, tree)
				t.Row(output.Size(tree.Used), output.Size(tree.Apparent), fmt.Sprint(tree.Files), fmt.Sprint(tree.Folders), typed)
				if tree.Unlisted > 0 {
					failures = append(failures, fmt.Errorf("%s: the totals lack the content of %s that this key may not list", output.Plain(typed), output.Count(tree.Unlisted, "folder")))
				}
			}
			if len(trees) > 0 && asJSON {
				failures = append(failures, output.PrintJSON(cmd.OutOrStdout(), map[string][]treeTotals{"totals": trees}))
			} else if len(trees) > 0 {
				failures = append(failures, t.Print(cmd.OutOrStdout()))
			}
			return errors.Join(slices.CompactFunc(failures, sameText)...)
		},
	}
	output.AddJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

// sameText finds repeated errors, as when many paths lack the same key or server.
func sameText(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

func addUp(ctx context.Context, flags cli.ClusterFlags, typed string) (treeTotals, error) {
	at, err := locate.Path(flags, typed)
	if err != nil {
		return treeTotals{}, err
	}
	ino, err := at.Inode(ctx)
	if err != nil {
		return treeTotals{}, err
	}
	meta, err := locate.DialMeta(at.Cluster)
	if err != nil {
		return treeTotals{}, err
	}
	defer meta.Close()
	t, err := admin.Du(ctx, meta, ino)
	if err != nil {
		return treeTotals{}, at.Explain(err)
	}
	return treeTotals{output.PathOf(at.Name), t.Bytes, t.Apparent, t.Files, t.Folders, t.Unlisted}, nil
}
