package engine

import (
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/atimes"
	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// sessionHolder is an Engine as a [session.Holder]. It passes what happens to the
// session on to the parts: a recall, the server's restart, and the session's loss.
type sessionHolder Engine

// Recall gives up a lease that the server wants back.
func (h *sessionHolder) Recall(s *session.Session, recall *wire.Recall) {
	n := (*Engine)(h).node(recall.Ino)
	n.entry.Pin()
	defer n.entry.Unpin()
	defer n.reads.UnblockRecall(h.mon, stalledFile{n, s})()
	release := n.lease.BeginRecall(s, recall)
	if release == nil {
		return
	}
	if recall.Speculative {
		h.leases.ReportWithOthers(s, release.Finish(recall))
		return
	}
	if recall.Unname != nil {
		h.releaseAhead(n, recall.Unname)
	}
	h.leases.Report(s, release.Finish(recall))
}

// releaseAhead is called as another client takes a name of the node away. If that client
// is going through the folder, as rm -r does, it gives up the leases of the files that
// follow in one message, which spares a recall for each.
func (h *sessionHolder) releaseAhead(n *node, gone *wire.Name) {
	if dir := h.nodes.Get(gone.Dir); dir != nil {
		h.sweeper.ReleaseAhead(func(offer func(*node) bool) {
			dir.names.FollowRemoval(&n.names, func(next *nameOwner) bool { return offer((*node)(next)) })
		})
	}
}

// Reclaim lists the leases and locks for a server in its grace period.
func (h *sessionHolder) Reclaim() (held []*wire.Held, locked []*wire.Lock, waits []*wire.LockWait) {
	h.log.Numbers = intents.Numbers{} // the server may no longer name objects after them
	for in := range h.allLeases {
		if lease := h.leases.Reclaim(in); lease != nil {
			held = append(held, lease)
		}
	}
	return held, h.locks.Reclaim(), h.locks.Waits()
}

// Lost forgets all that a session had. Open files that lose data or locks by it fail
// from then on. The others carry on in the next session.
func (h *sessionHolder) Lost() {
	if paths, count := h.commits.Unsaved(); count > 0 {
		h.config.Log.Error("files have lost the changes that were not saved yet", zap.Int("files", count), zap.Strings("paths", paths))
	}
	h.log.Lose()
	h.locks.LoseAll(func(ino uint64) {
		if n := h.nodes.Get(ino); n != nil {
			n.files.Break(session.ErrEvicted)
			n.record()
		}
	})
	for n := range h.nodes.All() {
		if n.data.Dirty() || n.lease.Paged() && n.files.Writers() > 0 {
			n.files.Break(session.ErrEvicted)
			n.losses.Note(session.ErrEvicted)
		}
		n.data.Discard()
		n.names.LoseSession()
		n.lastRead = atimes.Latest{}
	}
	h.leases.LoseAll(h.allLeases)
}

// Opened records the session that a successor would carry on.
func (h *sessionHolder) Opened(id uint64) {
	h.standing.session = id
	(*Engine)(h).record()
}

// Restored notes that the metadata was restored from a backup.
func (h *sessionHolder) Restored() {
	if h.standing.restored = true; h.leases != nil {
		h.leases.NoteRestore(h.allLeases)
	}
}

func (h *sessionHolder) allLeases(yield func(*leases.Inode) bool) {
	for n := range h.nodes.All() {
		if !yield(&n.lease) {
			return
		}
	}
}
