package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/extract"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/paths"
)

// readBackup opens the backup and finds the path that args name, as FILE [PATH].
func readBackup(cmd *cobra.Command, args []string, withLog bool, use func(*cobra.Command, *backup.Tree, backup.Node) error) error {
	from, err := backup.Open(cmd.Context(), args[0], withLog)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", plain(args[0]), err)
	}
	defer from.Close()
	if last, dated := from.Time(); dated {
		what := "without its log"
		if from.Replayed() {
			what = "with its log"
		}
		cmd.PrintErrf("Reading %s %s, up to %s\n", plain(from.Path), what, last.Format(backup.TimeLayout))
	}
	if from.Torn() > 0 {
		cmd.PrintErrf("The last %s of the log are incomplete, and are left out\n", count(from.Torn(), "byte"))
	}
	path, tree := "/", backup.NewTree(from.Image)
	if len(args) > 1 {
		path = args[1]
	}
	top, err := tree.Find(strings.TrimPrefix(path, clusterPrefix))
	if errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("%s is not in the backup: a path starts at the cluster's root, as --list shows it", plain(path))
	} else if err != nil {
		return fmt.Errorf("%s: %w", plain(path), err)
	}
	return use(cmd, tree, top)
}

// A lister prints each name as it comes, since a table would hold them all in memory.
type lister struct {
	cmd                    *cobra.Command
	tree                   *backup.Tree
	out                    *bufio.Writer
	names, absent, damaged int64
}

const listColumns = "%-10s %6v %6v %13v  %-19s  %-7s %s\n"

func listBackup(cmd *cobra.Command, tree *backup.Tree, top backup.Node) error {
	l := &lister{cmd: cmd, tree: tree, out: bufio.NewWriter(cmd.OutOrStdout())}
	fmt.Fprintf(l.out, listColumns, "MODE", "UID", "GID", "SIZE", "MODIFIED", "DATA", "PATH")
	if err := errors.Join(l.visit(top), l.out.Flush()); err != nil {
		return err
	}
	cmd.PrintErrf("%s; the data of %s is on the I/O servers, and not in the backup\n", count(l.names, "name"), count(l.absent, "file"))
	if l.damaged > 0 {
		return fmt.Errorf("the backup has damaged records of %s", count(l.damaged, "name"))
	}
	return nil
}

func (l *lister) visit(n backup.Node) error {
	if n.Damage != nil {
		l.damaged++
		l.cmd.PrintErrf("%s: %v\n", plain(n.Path), n.Damage)
		return nil
	}
	inode, data, name := n.Inode, "-", plain(n.Path)
	switch l.names++; {
	case !n.HasData():
		data, l.absent = "servers", l.absent+1
	case inode.IsRegular():
		data = "backup"
	case inode.Type() == syscall.S_IFLNK:
		name += " -> " + plain(string(inode.Target))
	}
	_, err := fmt.Fprintf(l.out, listColumns, modeText(inode.Mode), inode.Uid, inode.Gid, inode.Size, time.Unix(0, inode.Mtime).Format(time.DateTime), data, name)
	if err != nil || !inode.IsDir() {
		return err
	}
	return l.tree.List(n, l.visit)
}

// modeText writes a mode as ls does.
func modeText(mode uint32) string {
	text := []byte("?rwxrwxrwx")
	text[0] = "?pc?d?b?-?l?s???"[mode&syscall.S_IFMT>>12]
	for i := range 9 {
		if mode&(0o400>>i) == 0 {
			text[1+i] = '-'
		}
	}
	for i, letters := range []string{"sS", "sS", "tT"} {
		if execute := &text[3+3*i]; mode&(syscall.S_ISUID>>i) != 0 && *execute == 'x' {
			*execute = letters[0]
		} else if mode&(syscall.S_ISUID>>i) != 0 {
			*execute = letters[1]
		}
	}
	return string(text)
}

func extractBackup(cmd *cobra.Command, tree *backup.Tree, top backup.Node, folder string) error {
	var absent, failed int64
	made, err := extract.Into(cmd.Context(), folder, tree, top, func(n backup.Node, why error) {
		if errors.Is(why, extract.ErrNoData) {
			absent++
		} else if !errors.Is(why, extract.ErrSpecial) {
			failed++
		}
		cmd.PrintErrf("%s: %v\n", plain(n.Path), why)
	})
	if err != nil {
		return fmt.Errorf("cannot extract into %s: %w", plain(folder), paths.Cause(err))
	}
	summary := fmt.Sprintf("Extracted %s, %s and %s into %s", count(made.Files, "file"), count(made.Links, "link"), count(made.Folders, "folder"), plain(folder))
	if absent > 0 {
		summary += fmt.Sprintf("; the data of %s is not in the backup", count(absent, "file"))
	}
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), summary); err != nil {
		return err
	}
	switch {
	case failed > 0:
		return fmt.Errorf("could not extract %s", count(failed, "name"))
	case made == extract.Counts{} && top.Path != "/":
		return errors.New("nothing was extracted")
	}
	return nil
}
