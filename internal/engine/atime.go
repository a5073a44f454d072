package engine

import (
	"time"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// An AtimeRule says which reads move an access time. The names are those of the mount options.
type AtimeRule uint8

// The zero rule is that of the engine's own reads, as in a migration.
const (
	Noatime AtimeRule = iota
	Relatime
	Strictatime
)

// CountReads makes the file's reads move its access time by that rule. With open, its open counts
// as one too. That shows only at the report or the close, because programs that preserve an access
// time take it from the descriptor before they read.
func (f *File) CountReads(rule AtimeRule, open bool) {
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	if f.atimeRule = rule; open {
		f.n.queueRead(rule)
	}
}

// NoteRead counts a read of an inode that has just been used. It never waits.
func (e *Engine) NoteRead(ino uint64, rule AtimeRule) {
	if rule == Noatime {
		return
	}
	n := e.enter(ino)
	defer e.leave(n)
	n.noteRead(rule)
}

func (n *node) noteRead(rule AtimeRule) {
	if n.queueRead(rule) {
		n.showQueuedRead()
	}
}

// showQueuedRead lets this client see the read that it has yet to report, if there is one.
func (n *node) showQueuedRead() {
	n.learnRead(n.e.reads.Queue.Find(n.lease.Ino()))
}

// queueRead reports whether a read that happens now is going to be reported.
func (n *node) queueRead(rule AtimeRule) bool {
	in := n.lease.Meta()
	if rule == Noatime || in == nil || wire.InSnapshot(in.Ino) {
		return false
	}
	now, attrs := time.Now(), n.data.Attrs()
	switch times := (namespace.Times{Atime: n.atime(), Mtime: attrs.Mtime, Ctime: attrs.Ctime}); {
	case !times.ReadMovesAtime(now.UnixNano(), rule == Strictatime):
	case n.data.SetsAtime():
		// The next commit would undo a report.
		if !n.lease.Releasing() {
			n.data.MoveAtime(now.UnixNano())
		}
	default:
		return n.e.reads.Queue.Add(in.Ino, in.Version, now, rule == Strictatime)
	}
	return false
}

// atime returns the access time as this client knows it.
func (n *node) atime() int64 {
	if n.data.SetsAtime() {
		return n.data.Attrs().Atime
	}
	return n.lastRead.Over(n.lease.Meta())
}

// learnRead reports whether a read changes the access time that this client shows. read may be nil.
func (n *node) learnRead(read *wire.AccessTime) bool {
	return n.lastRead.Learn(n.lease.Meta(), read.GetVersion(), read.GetAtime())
}

// Read takes the access times that other clients have moved.
func (h *sessionHolder) Read(reads []*wire.AccessTime) {
	e := (*Engine)(h)
	var moved []uint64
	for _, read := range reads {
		// Being told does not count as a use. A node is missing if its view is still on the way.
		n := e.nodes.Get(read.Ino)
		if n == nil {
			n = e.node(read.Ino)
		}
		if n.learnRead(read) {
			moved = append(moved, read.Ino)
		}
	}
	e.mon.Background(func() { (*atimeCache)(e).Moved(moved) })
}
