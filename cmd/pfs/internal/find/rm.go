package find

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// RmCommand returns the command pfs rm.
func RmCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var force bool
	options := &wire.RemoveCommand{}
	cmd := &cobra.Command{
		Use:   "rm PATH...",
		Short: "Remove files and whole trees, fast",
		Long: `Remove files, or with -r folders and all below them. The metadata server does
the work, which is many times faster than rm -r. It asks no questions, follows no
symbolic link, and enters no other mount. What you may not remove stays, with the
folders above it.

` + pathHelp,
		Example: "  pfs rm -r /mnt/pfs/scratch/old\n  pfs rm -rf pfs:/run/tmp",
		Args:    cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := checkUnambiguous(paths); err != nil {
				return err
			}
			v := newView(cmd, asLines, true)
			for _, typed := range paths {
				if err := remove(cmd.Context(), flags, typed, options, v); !force || !errors.Is(err, fs.ErrNotExist) {
					v.complain(err)
				}
			}
			return v.finish(cmd.Context())
		},
	}
	cli.AddRecursive(cmd.Flags(), &options.Recursive, "remove folders and all below them")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "say nothing of a PATH that does not exist")
	cmd.Flags().BoolVarP(&options.Verbose, "verbose", "v", false, "list what is removed")
	flags.Add(cmd.Flags())
	return cmd
}

// remove starts the walk in the folder above, so that a symbolic link is not followed.
func remove(ctx context.Context, flags cli.ClusterFlags, typed string, options *wire.RemoveCommand, v *view) error {
	dir, name, err := split(typed)
	if err != nil {
		return err
	}
	options.Folder = strings.HasSuffix(typed, "/")
	err = walk(ctx, flags, dir, &wire.Command{Path: []byte(name), Kind: &wire.Command_Remove{Remove: options}}, v)
	if errors.Is(err, client.ErrNotMounted) {
		if _, err = locate.Path(flags, typed); err == nil {
			err = fmt.Errorf("%s is a mount point, or a link from outside the mount: name what is in the mount", output.Plain(typed))
		}
	}
	if errors.Is(err, syscall.EISDIR) {
		return fmt.Errorf("%s is a folder: add -r to remove it with all below it", output.Plain(typed))
	}
	return err
}

func split(typed string) (dir, name string, _ error) {
	prefix := ""
	if locate.IsFromRoot(typed) {
		prefix = locate.ClusterPrefix
	}
	dir, name = path.Split(strings.TrimRight(strings.TrimPrefix(typed, prefix), "/"))
	if name == "" || name == "." || name == ".." {
		return "", "", fmt.Errorf("%q names nothing that can be removed: end the path with a name", typed)
	}
	if dir = prefix + dir; dir == "" {
		dir = "./"
	}
	return dir, name, nil
}
