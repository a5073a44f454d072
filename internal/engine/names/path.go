package names

import (
	"slices"
	"strings"
)

// maxDepth ends a path among entries that a lost session has left in a circle.
const maxDepth = 2048

// Path returns the cached names that lead to the inode, each after a slash, and the inode that
// they start from. That is the root if the cache has the whole path.
func (n *Node[T]) Path() (from T, path string) {
	var names []string
	for ; len(n.links) > 0 && len(names) < maxDepth; n = n.links[0].dir {
		names = append(names, n.links[0].name)
	}
	names = append(names, "")
	slices.Reverse(names)
	return n.inode, strings.Join(names, "/")
}
