package find

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// pathHelp ends the help of both commands.
const pathHelp = locate.PathHelp + `
In a mount the command has your own rights, and needs no key. Otherwise it has
those of the key.`

// Command returns the command pfs find.
func Command() *cobra.Command {
	var flags cli.ClusterFlags
	var selection conditions
	var asJSON, print0 bool
	options := &wire.FindCommand{}
	cmd := &cobra.Command{
		Use:   "find PATH...",
		Short: "List or delete what meets some conditions, below a folder",
		Long: `List all that is below a folder and meets all of the conditions. The metadata
server does the walking. It follows no symbolic link below PATH, and enters no
other mount.

A TIME is an age, such as 30d, 2w or 12h, or a date, such as 2026-01-31 or
"2026-01-31 18:00".

With --delete it removes what it finds, and lists what it has removed. It checks
each file again as it removes it. Files that are open stay, and so do folders
that are not empty by then.

` + pathHelp,
		Example: `  pfs find /mnt/pfs/run --name '*.h5' --larger-than 10G
  pfs find /mnt/pfs/home --user alice --print0 | xargs -0 ls -ld
  pfs find /mnt/pfs/scratch --type f --accessed-before 30d --delete`,
		Args: cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if options.Filter, err = selection.filter(); err != nil {
				return err
			}
			if err := cmp.Or(checkDelete(cmd, options), checkUnambiguous(paths), checkNoStrayWord(paths)); err != nil {
				return err
			}
			if asJSON && print0 {
				return errors.New("give either --json or --print0")
			}
			options.Details = asJSON
			v := newView(cmd, formatOf(asJSON, print0), options.Delete)
			for _, typed := range paths {
				v.complain(walk(cmd.Context(), flags, typed, &wire.Command{Kind: &wire.Command_Find{Find: options}}, v))
			}
			return v.finish(cmd.Context())
		},
	}
	selection.add(cmd.Flags())
	cmd.Flags().BoolVar(&options.Delete, "delete", false, "remove what is found")
	cmd.Flags().BoolVar(&options.Force, "force", false, "delete by an access time from before all clients reported their reads")
	cmd.Flags().BoolVarP(&print0, "print0", "0", false, "print exact paths, each with a zero byte after it")
	output.AddJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

// checkDelete keeps settings that the user can't see from deciding what is deleted.
func checkDelete(cmd *cobra.Command, options *wire.FindCommand) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if options.Delete && !cli.Typed(cmd.Flags(), f.Name) && !slices.Contains([]string{"meta", "key", "json", "print0"}, f.Name) {
			err = fmt.Errorf("to delete, --%s counts only on the command line: take it out of the environment and the config file", f.Name)
		}
	})
	if options.Delete && options.Filter == nil {
		return errors.New("--delete needs a condition, such as --accessed-before 30d; to remove everything, use pfs rm -r")
	}
	return err
}
