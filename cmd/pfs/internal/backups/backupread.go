package backups

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/extract"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/settings/paths"
)

// readBackup opens the backup and finds the path that args name, as FILE [PATH].
func readBackup(cmd *cobra.Command, args []string, withLog bool, use func(*cobra.Command, *backup.Tree, backup.Node) error) error {
	from, err := backup.Open(cmd.Context(), args[0], withLog)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", output.Plain(args[0]), err)
	}
	defer from.Close()
	if last, dated := from.Time(); dated {
		what := "without its log"
		if from.Replayed() {
			what = "with its log"
		}
		cmd.PrintErrf("Reading %s %s, up to %s\n", output.Plain(from.Path), what, last.Format(backup.TimeLayout))
	}
	if from.Torn() > 0 {
		cmd.PrintErrf("The last %s of the log are incomplete, and are left out\n", output.Count(from.Torn(), "byte"))
	}
	path, tree := "/", backup.NewTree(from.Image)
	if len(args) > 1 {
		path = args[1]
	}
	top, err := tree.Find(strings.TrimPrefix(path, locate.ClusterPrefix))
	if errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("%s is not in the backup: a path starts at the cluster's root, as --list shows it", output.Plain(path))
	} else if err != nil {
		return fmt.Errorf("%s: %w", output.Plain(path), err)
	}
	return use(cmd, tree, top)
}

func extractBackup(cmd *cobra.Command, tree *backup.Tree, top backup.Node, folder string) error {
	var absent, failed int64
	made, err := extract.Into(cmd.Context(), folder, tree, top, func(n backup.Node, why error) {
		if errors.Is(why, extract.ErrNoData) {
			absent++
		} else if !errors.Is(why, extract.ErrSpecial) {
			failed++
		}
		cmd.PrintErrf("%s: %v\n", output.Plain(n.Path), why)
	})
	if err != nil {
		return fmt.Errorf("cannot extract into %s: %w", output.Plain(folder), paths.Cause(err))
	}
	summary := fmt.Sprintf("Extracted %s, %s and %s into %s", output.Count(made.Files, "file"), output.Count(made.Links, "link"), output.Count(made.Folders, "folder"), output.Plain(folder))
	if absent > 0 {
		summary += fmt.Sprintf("; the data of %s is not in the backup", output.Count(absent, "file"))
	}
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), summary); err != nil {
		return err
	}
	switch {
	case failed > 0:
		return fmt.Errorf("could not extract %s", output.Count(failed, "name"))
	case made == extract.Counts{} && top.Path != "/":
		return errors.New("nothing was extracted")
	}
	return nil
}
