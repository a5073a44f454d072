package namespace

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// The functions in this file say what a change does to the fields of an inode. The server
// changes its records by them, and a client predicts by them what its intents will do.

// NewInode returns an inode with one link and no name. A folder has two links.
func NewInode(ino uint64, mode, uid, gid uint32, now int64) *wire.Inode {
	n := &wire.Inode{Ino: ino, Version: 1, Mode: mode, Uid: uid, Gid: gid, Nlink: 1, Atime: now, Mtime: now, Ctime: now, Btime: now}
	if n.IsDir() {
		n.Nlink = 2
	}
	return n
}

// Touch sets an inode's ctime, which never stands still or goes back.
func Touch(n *wire.Inode, now int64) { n.Ctime = max(now, n.Ctime+1) }

// CountEntry adds an entry for n to a folder's size and link count.
func CountEntry(dir, n *wire.Inode) {
	if dir.Size++; n.IsDir() {
		dir.Nlink++
	}
	n.Parent = dir.Ino
}

// UncountEntry takes one entry out of a folder's size and link count.
func UncountEntry(dir *wire.Inode, subfolder bool) {
	if dir.Size--; subfolder {
		dir.Nlink--
	}
}

// DropLink counts the loss of one of an inode's names.
func DropLink(n *wire.Inode) {
	if !n.IsDir() && n.Nlink > 1 {
		n.Parent = 0 // which names are left is not known
	}
	if n.Nlink--; n.IsDir() {
		n.Nlink = 0
	}
}

// ApplyWrites takes in what a commit says of a file's size and objects. used stands for the
// request's, and shared says that others may have written the file too.
func ApplyWrites(n *wire.Inode, req *wire.CommitRequest, used []int64, shared bool) {
	n.Size, n.Ctime = max(n.Size, req.Change.GetSize()), max(n.Ctime, req.Ctime)
	n.Ends, n.Inline = Raise(n.Ends, req.Ends), n.Inline && !req.Spilled
	if shared {
		n.Used = Raise(n.Used, used)
	} else if len(used) > 0 {
		n.Used = used
	}
}

// Raise returns the larger of each pair. Either list may be empty, and neither is changed.
func Raise(old, reported []int64) []int64 {
	if len(old) == 0 {
		return reported
	}
	raised := slices.Clone(old)
	for i, value := range reported {
		raised[i] = max(raised[i], value)
	}
	return raised
}
