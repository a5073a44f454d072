package damage

import (
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// Holds reports whether the object with that name, index and group is one of the file's.
func Holds(n *wire.Inode, o *wire.Object) bool {
	return o != nil && n.ObjectIno() == o.Ino && uint64(o.Index) < uint64(len(n.Groups)) && n.Groups[o.Index] == o.Group
}

// ObjectOf returns one of a file's objects as a request would name it, or nil if
// the inode makes no sense.
func ObjectOf(n *wire.Inode, index int) *wire.Object {
	pattern, err := striping.New(n.Layout.Value())
	if err != nil || pattern.Objects() != len(n.Groups) || len(n.Ends) != 0 && len(n.Ends) != len(n.Groups) {
		return nil
	}
	o := objects.File{Inode: n, Map: pattern, Ends: n.Ends}.Object(index)
	if !n.Inline {
		o.Size = pattern.ObjectSize(index, n.Size)
	}
	return o
}
