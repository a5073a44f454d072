package names

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pfs/pfs/internal/wire"
)

// maxDepth ends a path among entries that a lost session has left in a circle.
const maxDepth = 2048

// Path names the inode for a person, from the cluster's root. It asks no server, because it is
// needed when those fail. If the cache has lost part of the path, it gives the one that was last
// remembered, or else as much as it knows.
func (n *Node[T]) Path() string {
	switch from, path := n.cachedPath(); {
	case from == wire.RootIno:
		return path
	case n.remembered != "":
		return n.remembered
	default:
		return fmt.Sprintf("<inode %d>%s", from, path)
	}
}

// RememberPath is called when a file is opened for writing.
func (n *Node[T]) RememberPath() {
	if from, path := n.cachedPath(); from == wire.RootIno && path != n.remembered {
		n.remembered = path
		n.inode.Reweigh()
	}
}

// cachedPath returns the cached names that lead to the inode, each after a slash, and the inode that
// they start from. That is the root if the cache has the whole path.
func (n *Node[T]) cachedPath() (from uint64, path string) {
	var names []string
	for ; len(n.links) > 0 && len(names) < maxDepth; n = n.links[0].dir {
		names = append(names, n.links[0].name)
	}
	names = append(names, "")
	slices.Reverse(names)
	return n.inode.Ino(), strings.Join(names, "/")
}
