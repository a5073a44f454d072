package layouts

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/layout"
)

// layoutFlags has a flag for each key of [layout.Layout.Set].
var layoutFlags = []struct{ name, usage string }{
	{"distribution", "`pattern`: simple, basic, twod or variable (default simple)"},
	{"stripe-size", "`size` of a stripe unit, a multiple of 4K up to 1G (default 1M)"},
	{"stripe-count", "`number` of servers that a file is striped over (default all, up to 16)"},
	{"servers", "`ids` of those servers, in order, such as 1,3,4"},
	{"copies", "`number` of copies, up to 3 (default 1)"},
	{"min-copies", "`number` of current copies below which writes wait, up to --copies (default 1)"},
	{"inline-size", "`size` up to which a file lives with its metadata, at most 64K, or off (default 16K)"},
	{"bands", "twod: `number` of bands of servers (default 2)"},
	{"band-stripes", "twod: `number` of stripes that a band takes in its turn (default 256)"},
	{"strips", "variable: repeating `list` of object:size, such as 0:32K,1:64K"},
	{"durable", "`when` changes are safe from a crash: at close, or at fsync, which is faster (default close)"},
	{"pool", "`name` of the pool whose servers hold the file, as pfs df lists them (default: the servers without one)"},
	{"spill", "`name` of the pool that takes new files while --pool is low on room, or none (default none)"},
}

// Command returns the command pfs layout.
func Command() *cobra.Command {
	var cluster cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "layout",
		Short: "Show or set how files are striped",
		Long: `Show or set how a file is striped, or how new files in a folder will be.
Inside a mount this needs no key.

` + locate.PathHelp,
		Example: `  pfs layout set --stripe-size 4M --stripe-count 8 /mnt/pfs/run
  pfs layout get /mnt/pfs/run/out.h5`,
	}
	cluster.Add(cmd.PersistentFlags())
	cmd.AddCommand(layoutGetCommand(&cluster), layoutSetCommand(&cluster))
	return cmd
}

func layoutSetCommand(cluster *cli.ClusterFlags) *cobra.Command {
	var unset []string
	cmd := &cobra.Command{
		Use:   "set [flags] PATH",
		Short: "Set the layout of a new file, or a folder's default",
		Long: `Set the layout of a new file, or the one that a folder gives to what is made in
it later. Fields that no flag names stay as they are. --unset takes fields
away, so that they have their defaults, before any others are set. Only the owner
and root may lower the copies, or set --durable fsync.

If PATH is missing, it becomes an empty file. A file's layout is fixed once the
file has been written, except for --durable. 4M, 4m, 4MiB and 4194304 are the
same size.

--durable fsync suits scratch space and build trees. Changes are then as durable
as on a local disk: a crash may undo those of the last second, unless a program
has called fsync since.

` + locate.PathHelp,
		Example: `  pfs layout set --stripe-size 4M --stripe-count 8 /mnt/pfs/run
  pfs layout set --servers 1,3 /mnt/pfs/run/out.h5
  pfs layout set --distribution twod --bands 2 --band-stripes 64 /mnt/pfs/wide
  pfs layout set --durable fsync /mnt/pfs/scratch
  pfs layout set --pool ssd --spill hdd /mnt/pfs/hot
  pfs layout set --unset servers,stripe-size /mnt/pfs/run`,
		Args: cli.Takes("PATH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			keys, err := keysToUnset(cmd, unset)
			var l layout.Layout
			if err == nil && (len(keys) == 0 || namesFields(cmd)) {
				l, err = layoutFromFlags(cmd)
			}
			if err != nil {
				return err
			}
			at, err := locate.Path(*cluster, args[0])
			if err == nil && len(keys) > 0 {
				err = unsetLayout(cmd.Context(), at, keys)
			}
			if err != nil || !namesFields(cmd) {
				return err
			}
			made, err := setLayout(cmd.Context(), at, l)
			if err != nil && len(keys) > 0 {
				return fmt.Errorf("%w; only --unset took effect", err)
			} else if err != nil {
				return err
			}
			if made { // a mistyped folder would otherwise go without its copies unnoticed
				fmt.Fprintf(cmd.ErrOrStderr(), "pfs: %s did not exist, and is now an empty file with this layout\n", output.Plain(at.Typed))
			}
			warnOfFewHosts(cmd, at, l, layout.Parity{}, 0)
			return nil
		},
	}
	addLayoutFlags(cmd)
	cmd.Flags().StringSliceVar(&unset, "unset", nil, "`fields` to unset, named as these flags are, or all")
	return cmd
}

// namesFields reports whether any flag gives a field a value.
func namesFields(cmd *cobra.Command) bool {
	return slices.ContainsFunc(layoutFlags, func(f struct{ name, usage string }) bool { return cmd.Flag(f.name).Changed })
}

func addLayoutFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	for _, f := range layoutFlags {
		cmd.Flags().String(f.name, "", f.usage)
	}
}

// layoutFromFlags returns the layout that the flags ask for, unless no cluster could provide it.
func layoutFromFlags(cmd *cobra.Command) (l layout.Layout, err error) {
	for _, f := range layoutFlags {
		if flag := cmd.Flag(f.name); flag.Changed {
			if err := l.Set(f.name, flag.Value.String()); err != nil {
				return l, err
			}
		}
	}
	if l.String() == "" {
		return l, errors.New("no field of the layout is named: give a flag such as --stripe-size 4M; see " + cmd.CommandPath() + " --help")
	}
	_, err = l.Resolve(math.MaxInt)
	return l, err
}
