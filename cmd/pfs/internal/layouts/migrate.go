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
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// MigrateCommand returns the command pfs migrate.
func MigrateCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	var m migration
	var parity string
	cmd := &cobra.Command{
		Use:   "migrate [flags] PATH...",
		Short: "Give existing files a new layout, more copies or parity",
		Long: `Give existing files a new layout, or more copies. Fields that no flag names stay
as they are. With no such flag, a file takes the fields that its folder sets.

A file is copied, and keeps its inode number, times and holes. Programs that have
it open carry on, but a file that keeps changing is left as it was. Files that have
the layout already are skipped, so an interrupted run can be repeated.

--parity K+M stores files that are at rest on K servers, with parity on M more.
Any M of those may be lost. Files that are too small to gain get M+1 copies, or 3
if that is fewer, and so does any file when it is next written. Otherwise a file
keeps its parity until it is migrated with --copies.

Folders keep their layouts: use pfs layout set for the files to come. This command
needs a key.

` + locate.PathHelp,
		Example: `  pfs migrate --stripe-count 8 /mnt/pfs/run/out.h5
  pfs migrate -r --copies 2 /mnt/pfs/run
  pfs migrate -r --pool hdd /mnt/pfs/run
  pfs migrate -r --pool hdd --parity 4+2 /mnt/pfs/datasets`,
		Args: cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if namesFields(cmd) {
				if m.layout, err = layoutFromFlags(cmd); err != nil {
					return err
				}
			}
			if cmd.Flag("parity").Changed {
				if m.parity, err = layout.ParseParity(parity); err == nil {
					err = wire.CheckParityFields(m.parity, m.layout)
				}
				if err != nil {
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
			warnOfFewHosts(cmd, places[0], m.layout, m.parity, m.mostCopies)
			fmt.Fprintf(cmd.OutOrStdout(), "Files migrated: %d. With that layout already: %d.\n", m.copied, m.skipped)
			if m.small > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Too small for parity, and kept with copies: %d.\n", m.small)
			}
			if m.failed > 0 {
				return fmt.Errorf("%s could not be migrated, and did not change", output.Count(m.failed, "file"))
			}
			return nil
		},
	}
	cli.AddRecursive(cmd.Flags(), &m.recursive, "migrate all files below a folder")
	addLayoutFlags(cmd)
	cmd.Flags().StringVar(&parity, "parity", "", "`K+M` servers for data and for parity in place of copies, from 2+1 to 16+4")
	cluster.Add(cmd.Flags())
	return cmd
}

type migration struct {
	layout     layout.Layout
	parity     layout.Parity // zero unless it was asked for
	recursive  bool
	complaints io.Writer

	copied, skipped, small, failed int
	// mostCopies is the most that any file has which was given a pool, and kept its copies.
	mostCopies int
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
	var result client.ParityResult
	var err error
	if m.parity.IsZero() {
		result.Changed, err = c.Migrate(ctx, at.Name, m.layout)
	} else {
		result, err = c.MigrateToParity(ctx, at.Name, m.parity, m.layout)
	}
	if result.Changed && m.parity.IsZero() && m.layout.Copies == 0 && namesPools(m.layout) {
		// It is only for a warning, and the file may be gone by now.
		if l, err := c.Layout(ctx, at.Name); err == nil {
			m.mostCopies = max(m.mostCopies, l.Copies)
		}
	}
	switch {
	case result.TooSmall && err == nil:
		m.small++
	case result.Changed:
		m.copied++
	case err == nil:
		m.skipped++
	}
	return at.Explain(err)
}

// folder goes on past a file that is gone, busy, damaged, over a quota or too large for its new pool.
// Any other failure would be that of the next file too.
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
		if errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, wire.ErrNoRoomForFile) {
			m.failed++
			fmt.Fprintln(m.complaints, "pfs:", err)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
