package ops

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// storedDurability returns what an inode stores for d. The default is stored as unset.
func storedDurability(d layout.Durability) layout.Durability {
	if d == layout.DurableAtClose {
		return 0
	}
	return d
}

// withDurability returns l with another durability. Views may share l, so it stays as it is.
func withDurability(l *wire.Layout, d layout.Durability) *wire.Layout {
	changed := l.Value()
	changed.Durable = storedDurability(d)
	return wire.FromLayout(changed)
}

// namesOnlyDurability reports whether a request says nothing about where data goes.
func namesOnlyDurability(req *wire.SetLayoutRequest) bool {
	l := req.Layout.Value()
	return !req.Replace && l.Durable != 0 && l.String() == layout.Layout{Durable: l.Durable}.String()
}

// checkLessDurable lets only an inode's owner, or root, make its changes wait for an fsync.
// Like fewer copies, that puts other users' work at risk.
func checkLessDurable(tx *files.Tx, n *wire.Inode, wanted layout.Layout, req *wire.SetLayoutRequest) error {
	if wanted.Durable != layout.DurableAtFsync || n.Layout.DurableAtFsync() {
		return nil
	}
	if uid := askingUser(tx, req); uid != nil && *uid != 0 && *uid != n.Uid {
		return wire.Errorf(syscall.EPERM, "only its owner or root may set durable to fsync")
	}
	return nil
}
