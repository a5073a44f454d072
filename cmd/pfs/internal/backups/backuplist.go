package backups

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/backup"
)

// A listedName is one name in a backup.
type listedName struct {
	output.JSONPath
	Inode uint64 `json:"inode"`
	// Mode is the type and the permissions, as ls writes them.
	Mode     string    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Size     int64     `json:"size_bytes"`
	Modified time.Time `json:"modified"`
	// Data says where a regular file's content is: in the "backup", or on the "servers".
	Data string `json:"data,omitempty"`
	// Target is where a symbolic link leads.
	Target output.JSONPath `json:"target,omitzero"`
}

// A lister prints each name as it comes, since a table would hold them all in memory.
type lister struct {
	cmd                    *cobra.Command
	tree                   *backup.Tree
	out                    *bufio.Writer
	asJSON                 bool
	names, absent, damaged int64
}

const listColumns = "%-10s %6v %6v %13v  %-19s  %-7s %s\n"

func listBackup(cmd *cobra.Command, tree *backup.Tree, top backup.Node, asJSON bool) error {
	l := &lister{cmd: cmd, tree: tree, out: bufio.NewWriter(cmd.OutOrStdout()), asJSON: asJSON}
	if !asJSON {
		fmt.Fprintf(l.out, listColumns, "MODE", "UID", "GID", "SIZE", "MODIFIED", "DATA", "PATH")
	}
	if err := errors.Join(l.visit(top), l.out.Flush()); err != nil {
		return err
	}
	cmd.PrintErrf("%s; the data of %s is on the I/O servers, and not in the backup\n", output.Count(l.names, "name"), output.Count(l.absent, "file"))
	if l.damaged > 0 {
		return fmt.Errorf("the backup has damaged records of %s", output.Count(l.damaged, "name"))
	}
	return nil
}

func (l *lister) visit(n backup.Node) error {
	if n.Damage != nil {
		l.damaged++
		l.cmd.PrintErrf("%s: %v\n", output.Plain(n.Path), n.Damage)
		return nil
	}
	inode := n.Inode
	name := listedName{
		JSONPath: output.PathOf(n.Path), Inode: inode.Ino, Mode: modeText(inode.Mode), UID: inode.Uid, GID: inode.Gid,
		Size: inode.Size, Modified: time.Unix(0, inode.Mtime).UTC(),
	}
	switch l.names++; {
	case !n.HasData():
		name.Data, l.absent = "servers", l.absent+1
	case inode.IsRegular():
		name.Data = "backup"
	case inode.Type() == syscall.S_IFLNK:
		name.Target = output.PathOf(string(inode.Target))
	}
	if err := l.print(name); err != nil || !inode.IsDir() {
		return err
	}
	return l.tree.List(n, l.visit)
}

func (l *lister) print(n listedName) error {
	if l.asJSON {
		return output.PrintJSONLine(l.out, n)
	}
	path := output.Plain(n.Path)
	if n.Target.Path != "" {
		path += " -> " + output.Plain(n.Target.Path)
	}
	_, err := fmt.Fprintf(l.out, listColumns, n.Mode, n.UID, n.GID, n.Size, n.Modified.Local().Format(time.DateTime), cmp.Or(n.Data, "-"), path)
	return err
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
