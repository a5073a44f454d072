package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// DuCommand returns the command pfs du.
func DuCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	options := &wire.DuCommand{}
	cmd := &cobra.Command{
		Use:   "du PATH...",
		Short: "Add up a folder and all below it",
		Long: `Add up a folder and all below it: the bytes that one copy of its files takes,
their apparent size, and how many files and folders there are. The metadata
server does the walking. A file with several names counts once for each PATH.

In a mount this needs no key. Unless you have the cluster key, the content of
folders that you may not list is left out, and the exit status is then 1.

` + locate.PathHelp,
		Example: "  pfs du --depth 1 /mnt/pfs/projects\n  pfs du --by-user /mnt/pfs/scratch\n  pfs du --json pfs:/run",
		Args:    cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if options.Depth > wire.MaxDuDepth {
				return fmt.Errorf("--depth is at most %d", wire.MaxDuDepth)
			}
			var failures []error
			var trees []treeTotals
			names := accounts.UserNames{}
			for _, typed := range paths {
				found, err := addUp(cmd.Context(), flags, typed, options, names)
				if trees = append(trees, found...); err != nil {
					failures = append(failures, err)
				}
			}
			if len(trees) > 0 && asJSON {
				failures = append(failures, output.PrintJSON(cmd.OutOrStdout(), map[string][]treeTotals{"totals": trees}))
			} else if len(trees) > 0 {
				failures = append(failures, tableOf(trees, options.ByUser).Print(cmd.OutOrStdout()))
			}
			return errors.Join(slices.CompactFunc(failures, sameText)...)
		},
	}
	cmd.Flags().Uint32VarP(&options.Depth, "depth", "d", 0, "also show each folder down to this `number` of levels below PATH")
	cmd.Flags().BoolVar(&options.ByUser, "by-user", false, "also show what each user owns")
	output.AddJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

// sameText finds repeated errors, as when many paths lack the same key or server.
func sameText(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

// addUp returns both totals and an error if some folders could not be listed.
func addUp(ctx context.Context, flags cli.ClusterFlags, typed string, options *wire.DuCommand, names accounts.UserNames) ([]treeTotals, error) {
	at, err := locate.Path(flags, typed)
	if err != nil {
		return nil, err
	}
	who := "this key"
	rows, err := askServer(ctx, at, options)
	if at.NeedsMount(err) {
		who = "you"
		err = at.ThroughMount(ctx, &wire.Command{Kind: &wire.Command_Du{Du: options}}, func(output io.Reader) (err error) {
			rows, err = admin.ReadOutput[wire.DuRow](output)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	trees := treesOf(at, rows, names)
	if len(trees) > 0 && trees[len(trees)-1].Unlisted > 0 {
		err = fmt.Errorf("%s: the totals lack the content of %s that %s may not list", output.Plain(typed), output.Count(trees[len(trees)-1].Unlisted, "folder"), who)
	}
	return trees, err
}

func askServer(ctx context.Context, at locate.Place, options *wire.DuCommand) ([]*wire.DuRow, error) {
	ino, err := at.Inode(ctx)
	if err != nil {
		return nil, err
	}
	meta, err := locate.DialMeta(at.Cluster)
	if err != nil {
		return nil, err
	}
	defer meta.Close()
	rows, err := admin.DuRows(ctx, meta, ino, options)
	return rows, at.Explain(err)
}
