package layouts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/layout"
)

// MigrateCommand returns the command pfs migrate.
func MigrateCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var m migration
	cmd := &cobra.Command{
		Use:   "migrate [flags] PATH...",
		Short: "Give existing files a new layout, or more copies",
		Long: `Give existing files a new layout, or more copies. Fields that no flag names stay
as they are. With no such flag, a file takes the fields that its folder sets.

A file is copied, and keeps its inode number, times and holes. Programs that have
it open carry on, but a file that keeps changing is left as it was. Files that have
the layout already are skipped, so an interrupted run can be repeated.

Folders keep their layouts: use pfs layout set for the files to come. This command
needs a key.

` + locate.PathHelp,
		Example: `  pfs migrate --stripe-count 8 /mnt/pfs/run/out.h5
  pfs migrate -r --copies 2 /mnt/pfs/run
  pfs migrate -r --pool hdd /mnt/pfs/run`,
		Args: cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if namesFields(cmd) {
				if m.layout, err = layoutFromFlags(cmd); err != nil {
					return err
				}
			}
			m.complaints = cmd.ErrOrStderr()
			places := make([]locate.Place, len(paths))
			for i, typed := range paths {
				if places[i], err = locate.Path(cluster, typed); err != nil {
					return err
				}
			}
			for _, at := range places {
				if err := m.run(cmd.Context(), at); err != nil {
					return err
				}
			}
			warnOfFewHosts(cmd, places[0], m.layout)
			fmt.Fprintf(cmd.OutOrStdout(), "Files migrated: %d. With that layout already: %d.\n", m.copied, m.skipped)
			if m.failed > 0 {
				return fmt.Errorf("%s could not be migrated, and did not change", output.Count(m.failed, "file"))
			}
			return nil
		},
	}
	cli.AddRecursive(cmd.Flags(), &m.recursive, "migrate all files below a folder")
	addLayoutFlags(cmd)
	cluster.Add(cmd.Flags())
	return cmd
}

type migration struct {
	layout     layout.Layout
	recursive  bool
	complaints io.Writer

	copied, skipped, failed int
}

func (m *migration) run(ctx context.Context, at locate.Place) error {
	return at.InSession(ctx, func(c *client.Client) error {
		switch err := m.file(ctx, c, at); {
		case !errors.Is(err, syscall.EISDIR):
			return err
		case !m.recursive:
			return fmt.Errorf("%s is a folder: give -r to migrate the files below it", output.Plain(at.Typed))
		}
		return m.folder(ctx, c, at)
	})
}

func (m *migration) file(ctx context.Context, c *client.Client, at locate.Place) error {
	copied, err := c.Migrate(ctx, at.Name, m.layout)
	if copied {
		m.copied++
	} else if err == nil {
		m.skipped++
	}
	return at.Explain(err)
}

// folder goes on past a file that is gone, busy, damaged or over a quota. Any other failure
// would be that of the next file too.
func (m *migration) folder(ctx context.Context, c *client.Client, at locate.Place) error {
	entries, err := c.ReadDir(ctx, at.Name)
	if err != nil {
		return at.Explain(err)
	}
	for _, entry := range entries {
		var err error
		if below := at.Child(entry.Name()); entry.IsDir() {
			err = m.folder(ctx, c, below)
		} else if entry.Type().IsRegular() {
			err = m.file(ctx, c, below)
		}
		if errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EDQUOT) {
			m.failed++
			fmt.Fprintln(m.complaints, "pfs:", err)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
