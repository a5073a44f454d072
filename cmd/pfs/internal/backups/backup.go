package backups

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

// Command returns the command pfs backup.
func Command() *cobra.Command {
	var cluster cli.ClusterFlags
	var list, extract, noLog, asJSON bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the metadata of a running cluster to a file",
		Long: `Copy the metadata of a running cluster, as it is at one moment, to a file:
all names, attributes and layouts, and the content of inline files. It holds no
data of larger files. pfsd meta --restore starts a server from it.

FILE is replaced only once the copy is whole, and only its owner may read it.
Keep it outside the cluster.

With --list or --extract, FILE is read, with no cluster and no key:

  pfs backup --list FILE [PATH]
  pfs backup --extract FILE [PATH] FOLDER

--list shows the names at and below PATH, which starts at the cluster's root.
--extract copies the folders, links and small files among them into FOLDER, and
replaces nothing there. Both say which files' data is not in the backup.

FILE may be a backup that an I/O server keeps, and then includes the log beside
it, or that server's data folder, for its newest.`,
		Example: `  pfs backup /backups/pfs-monday.backup
  pfs backup --list /srv/io /home/ann
  pfs backup --extract /backups/pfs-monday.backup /home/ann/notes.txt recovered`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case !list && cli.Typed(cmd.Flags(), "json"):
				return errors.New("--json is for the names in a backup: give --list with it")
			case list && (len(args) < 1 || len(args) > 2):
				return errors.New("the usage is pfs backup --list FILE [PATH]")
			case extract && (len(args) < 2 || len(args) > 3):
				return errors.New("the usage is pfs backup --extract FILE [PATH] FOLDER")
			case list || extract:
				return nil
			case noLog:
				return errors.New("--no-log is for reading a backup: give --list or --extract with it")
			}
			return cli.Takes("FILE")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch last := len(args) - 1; {
			case list:
				return readBackup(cmd, args, !noLog, func(cmd *cobra.Command, tree *backup.Tree, top backup.Node) error {
					return listBackup(cmd, tree, top, asJSON)
				})
			case extract:
				return readBackup(cmd, args[:last], !noLog, func(cmd *cobra.Command, tree *backup.Tree, top backup.Node) error {
					return extractBackup(cmd, tree, top, args[last])
				})
			}
			return writeBackup(cmd, cluster, args[0])
		},
	}
	cluster.Add(cmd.Flags())
	cmd.Flags().BoolVar(&list, "list", false, "show the names in a backup")
	cmd.Flags().BoolVar(&extract, "extract", false, "copy a backup's folders, links and small files into a folder")
	cmd.Flags().BoolVar(&noLog, "no-log", false, "read a backup as it was made, without the log beside it")
	cmd.Flags().BoolVar(&asJSON, "json", false, "with --list, print a JSON object for each name")
	cmd.MarkFlagsMutuallyExclusive("list", "extract")
	return cmd
}

func writeBackup(cmd *cobra.Command, cluster cli.ClusterFlags, path string) error {
	if err := checkBackupPath(path); err != nil {
		return err
	}
	meta, err := locate.DialMeta(cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w; choose another place", output.Plain(path), e.Err)
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	began := time.Now()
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
	// The backup is good even if the server is too old for this, or has gone.
	_, _ = rpc.Call(cmd.Context(), meta, wire.NoteBackup, &wire.BackupNote{Age: int64(time.Since(began))})
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s\n", output.Size(size), output.Plain(path))
	return err
}

// checkBackupPath keeps the rename from replacing a device or a link, such as /dev/stdout.
func checkBackupPath(path string) error {
	if path == "" || path == "-" {
		return errors.New("a backup goes to a file: name one")
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or a new one", output.Plain(path))
	}
	return nil
}
