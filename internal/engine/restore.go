package engine

import (
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// Versions and seqs only rise within a session. Between two, the metadata may have
// been restored from a backup, and then anything may have gone back. So the end of a
// session leaves nothing that a later view is compared with, and no reply that was
// meant for it reaches the cache.

var (
	errWentBack = wire.Errorf(syscall.EIO, "the metadata was restored from before the file's latest changes: open the file again")
	errReplaced = wire.Errorf(syscall.ESTALE, "the metadata has gone back in time, and the inode is now another file")
)

// A doubt is why a node's inode must give way to the next view, whatever its version.
type doubt uint8

const (
	trusted doubt = iota
	fromLostSession
	fromBeforeRestore
)

// distrust makes a node that has lost its lease with its session take any view.
func (n *node) distrust() {
	n.doubt = max(n.doubt, fromLostSession)
	n.seq, n.void, n.newest = 0, 0, 0
	if n.dir != nil {
		n.dir.version = 0
	}
	if n.proofs != nil {
		n.proofs.seq = 0
	}
}

// noteRestore is called between sessions.
func (e *Engine) noteRestore() {
	e.config.Log.Warn("the metadata was restored from a backup: dropped all that was cached")
	for _, n := range e.nodes {
		n.doubt = fromBeforeRestore
	}
}

// noteRollback ends the session if a view is later than all others of its inode, and
// yet shows an older one. A folder's view may do that, unless it can be cached.
func (e *Engine) noteRollback(n *node, view *wire.View) {
	later := view.Seq > max(n.newest, e.base) && (view.Lease.Caches() || view.Inode.IsRegular())
	if later && n.doubt == trusted && view.Inode.Version < n.inode.GetVersion() {
		e.config.Log.Warn("the metadata has gone back in time: dropping all that was cached", zap.Uint64("inode", n.ino))
		e.lose(e.session)
	}
}

// adopt takes the first inode that a new session shows. A writer whose earlier writes
// have been undone must not go on, or zeros would stand in for them.
func (n *node) adopt(in *wire.Inode) {
	switch old := n.inode; {
	case old == nil:
	case old.Btime != in.Btime:
		n.breakFiles(errReplaced)
	case in.Version < old.Version, n.doubt == fromBeforeRestore && in.Ctime != old.Ctime:
		n.fail(errWentBack)
		for f := range n.files {
			if f.write {
				f.broken = errWentBack
			}
		}
	}
	n.inode, n.xattrs, n.doubt, n.unreadable = in, nil, trusted, false
}
