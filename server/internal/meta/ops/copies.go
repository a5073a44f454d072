package ops

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// checkFewerCopies lets only an inode's owner, or root, lower its copies or their minimum. For a
// layout xattr the kernel asks only for write permission, which a whole group may have.
//
// A migration needs no such check: package access leaves it to the owner, and no mount migrates.
func checkFewerCopies(tx *files.Tx, n *wire.Inode, wanted layout.Layout, req *wire.SetLayoutRequest, byMount bool) error {
	copies, minimum := protection(n.Layout.Value())
	newCopies, newMinimum := protection(wanted)
	if newCopies >= copies && newMinimum >= minimum {
		return nil
	}
	switch uid := askingUser(tx, req); {
	case uid != nil && *uid != 0 && *uid != n.Uid:
		return wire.Errorf(syscall.EPERM, "only its owner or root may lower its copies or its minimum of copies")
	// An older client does not say who asks. A program asks for the holder of its key. In a mount it
	// is the owner or root if nobody else may write the folder, and the kernel sees to that if the
	// folder is sticky. A file is let through, since it is empty, and those clients set the layouts
	// of their new files so.
	case uid == nil && byMount && n.IsDir() && n.Mode&0o022 != 0 && n.Mode&syscall.S_ISVTX == 0:
		return wire.Errorf(syscall.EPERM, "only a shared folder's owner or root may lower its copies, and this older mount does not say who is asking: mount it again, or name the path as pfs:/PATH")
	}
	return nil
}

// askingUser returns the user who wants a layout, or nil if an older client does not say.
func askingUser(tx *files.Tx, req *wire.SetLayoutRequest) *uint32 {
	if tx.User != nil && (tx.User.UID != 0 || req.Uid == nil) {
		return &tx.User.UID
	}
	return req.Uid
}

// protection returns the copies that a layout comes to, and their minimum.
func protection(l layout.Layout) (copies, minimum int) {
	minimum = max(l.MinCopies, 1)
	return max(l.Copies, minimum), minimum
}
