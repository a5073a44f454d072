package history

import (
	"cmp"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Claims has the versions of a file that have the objects which some inode has now, the oldest
// first. It is good for one attempt.
type Claims struct {
	catalog  *Catalog
	versions []*records.Version
	// Unsaved is set if the last is that inode as it is.
	Unsaved bool
}

// HasBlocks reports whether a version of an inode has bytes in objects.
func HasBlocks(n *wire.Inode) bool {
	return n.IsRegular() && !n.Inline && slices.ContainsFunc(n.Ends, func(end int64) bool { return end > 0 })
}

// ClaimsOn returns the claims on the objects of an inode, whose names and objects the attempt has not changed.
func (c *Catalog) ClaimsOn(tx *txn.Tx, n *wire.Inode) (claims Claims, _ error) {
	if claims.catalog = c; len(c.snapshots) == 0 {
		return claims, nil
	}
	if n.HasHistory || n.ObjectsFrom != 0 {
		history, err := c.History(tx, cmp.Or(n.ObjectsFrom, n.Ino))
		if err != nil {
			return claims, err
		}
		claims.versions = slices.DeleteFunc(history.Versions, func(v *records.Version) bool {
			return v.Inode.ObjectIno() != n.ObjectIno() || v.Inode.Inline
		})
	}
	current, err := c.current(tx, n)
	if claims.Unsaved = current != nil && !n.Inline; claims.Unsaved {
		current.Inode, claims.versions = n, append(claims.versions, current)
	}
	return claims, err
}

// Newest returns the newest snapshot, up to a limit, that holds the objects, and the file as it is
// there. It returns 0 and nil if there is none.
func (cs Claims) Newest(limit uint64) (snapshot uint64, _ *wire.Inode) {
	for _, v := range slices.Backward(cs.versions) {
		if id := cs.catalog.NewestHolder(v, limit); id != 0 {
			return id, v.Inode
		}
	}
	return 0, nil
}

// In returns the file as a snapshot holds it, or nil.
func (cs Claims) In(snapshot uint64) *wire.Inode {
	if id, n := cs.Newest(snapshot); id == snapshot {
		return n
	}
	return nil
}

// Behind reports whether it is not known how much of the objects a snapshot holds, until the file is settled.
func (cs Claims) Behind() bool { return slices.ContainsFunc(cs.versions, cs.catalog.behind) }

// Size returns the largest size in which a snapshot may hold bytes of the objects, or 0 if none does.
func (cs Claims) Size() (size int64) {
	if cs.Behind() {
		return wire.MaxFileSize
	}
	for _, v := range cs.versions {
		if HasBlocks(v.Inode) && cs.catalog.NewestHolder(v, Now) != 0 {
			size = max(size, v.Inode.Size)
		}
	}
	return size
}

// EndOf returns how far one of a file's objects was written. n may be nil.
func EndOf(n *wire.Inode, index uint32) int64 {
	if ends := n.GetEnds(); int(index) < len(ends) {
		return ends[index]
	}
	return 0
}
