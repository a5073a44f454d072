package engine

import (
	"fmt"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// maxLoggedPaths bounds the files that one message names.
const maxLoggedPaths = 100

// path names a file for a person, from the cluster's root. It asks no server, because it is
// needed when those fail. If the cache has lost part of the path, it gives the one by which the
// file was last opened for writing, or else as much as it knows.
func (n *node) path() string {
	from, path := n.names.Path()
	switch ino := from.lease.Ino(); {
	case ino == wire.RootIno:
		return path
	case n.openedAs != "":
		return n.openedAs
	default:
		return fmt.Sprintf("<inode %d>%s", ino, path)
	}
}

// rememberPath is called when the file is opened for writing.
func (n *node) rememberPath() {
	if from, path := n.names.Path(); from.lease.Ino() == wire.RootIno && path != n.openedAs {
		n.openedAs = path
		n.reweigh()
	}
}

// unsavedFiles returns the paths of the first files whose changes only this client has, and
// how many such files there are.
func (e *Engine) unsavedFiles() (paths []string, count int) {
	for n := range e.nodes.All() {
		if !n.data.Dirty() && !e.log.Pending(n.lease.Ino()) {
			continue
		}
		if count++; count <= maxLoggedPaths {
			paths = append(paths, n.path())
		}
	}
	slices.Sort(paths)
	return paths, count
}
