package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/paths"
)

func backupCommand() *cobra.Command {
	var cluster cli.ClusterFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the metadata of a running cluster to a file",
		Long: `Copy the metadata of a running cluster, as it is at one moment, to a file:
all names, attributes and layouts, and the content of inline files. It holds no
data of larger files. pfsd meta --restore starts a server from it.

FILE is replaced only once the copy is whole, and only its owner may read it.
Keep it outside the cluster.`,
		Example: "  pfs backup /backups/pfs-monday.backup",
		Args:    cli.Takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if err := checkBackupPath(path); err != nil {
				return err
			}
			meta, err := dialMeta(cluster)
			if err != nil {
				return err
			}
			defer meta.Close()
			file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
			if e, ok := errors.AsType[*fs.PathError](err); ok {
				return fmt.Errorf("cannot write %s: %w; choose another place", plain(path), e.Err)
			} else if err != nil {
				return err
			}
			defer func() { _ = file.Cleanup() }()
			size, err := admin.Backup(cmd.Context(), meta, file)
			if err == nil {
				err = file.CloseAtomicallyReplace()
			}
			if err != nil {
				return fmt.Errorf("no backup was made: %w", err)
			}
			if err := paths.Sync(filepath.Dir(path)); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s\n", humanSize(size), plain(path))
			return err
		},
	}
	cluster.Add(cmd.Flags())
	return cmd
}

// checkBackupPath keeps the rename from replacing a device or a link, such as /dev/stdout.
func checkBackupPath(path string) error {
	if path == "" || path == "-" {
		return errors.New("a backup goes to a file: name one")
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or a new one", plain(path))
	}
	return nil
}
