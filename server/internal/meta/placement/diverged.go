package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// The metadata server and some I/O servers can go back in time together, as when they share a
// virtual machine. Those servers then confirm the older metadata, and a second history branches
// off until a server of the first one reports. The restore that follows goes on with the first.

// MarkDiverged marks the servers that this history has heard from since it last heard from the
// witness, who has shown that there is a later one. It reports whether there are any.
func (r Restore) MarkDiverged(witness uint32) (marked bool) {
	c, since := r.cluster, uint64(0)
	if w := c.servers[witness]; w != nil {
		since = w.folder.Told
	}
	for _, s := range c.Servers() {
		if told := s.folder.Told; s.Id != witness && (told == 0 || told > since) {
			c.Folders.edit(s).Diverged, marked = cmp.Or(told, c.state.Sequence), true
		}
	}
	return marked
}

// diverged reports whether a server that has stored that sequence is of the history that branched off.
func (s *Server) diverged(sequence uint64) bool {
	return s.folder.Diverged != 0 && sequence <= s.folder.Diverged
}

// Credible reports whether an applicant's map and sequence are evidence. A folder that has gone
// back in time may have them from a history that has branched off.
func (r Restore) Credible(req *wire.RegisterRequest) bool {
	s := r.cluster.servers[req.Server.GetId()]
	if s == nil || s.Folder != req.Server.Folder || req.History == nil {
		return true
	}
	return !s.diverged(req.History.Sequence) && req.History.Progress >= s.folder.Progress
}

// DemoteDiverged ends a restore. A marked server stays a member only of the groups that have no
// other, and is healed in the rest.
func (r Restore) DemoteDiverged(now time.Time) {
	c := r.cluster
	for _, s := range c.Servers() {
		if s.folder.Diverged == 0 {
			continue
		}
		c.editAll(s.Id, now, func(e edit) {
			if slices.ContainsFunc(e.Sound(), func(id uint32) bool { return c.servers[id].folder.Diverged == 0 }) {
				e.outdate(s.Id, nil)
			}
		})
	}
	for _, s := range c.Servers() {
		if s.folder.Diverged != 0 {
			c.Folders.edit(s).Diverged = 0
		}
	}
}
