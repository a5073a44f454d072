package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// The metadata server and some I/O servers can go back in time together, as when they share a
// virtual machine. Those servers then confirm the older metadata, and a second history branches
// off until a server of the first one reports. The restore that follows goes on with the first.

// MarkDiverged marks the servers that have registered since the start, now that the witness has
// shown that there is a later history.
func (r Restore) MarkDiverged(witness uint32) {
	for _, s := range r.cluster.Servers() {
		if s.folder.Told == 0 && s.Id != witness {
			r.cluster.editFolder(s).Diverged = true
		}
	}
}

// Credible reports whether a restored metadata server may take the map that an applicant has
// kept. One that has gone back in time may have it from a history that has branched off.
func (r Restore) Credible(req *wire.RegisterRequest) bool {
	s := r.cluster.servers[req.Server.GetId()]
	if s == nil || s.Folder != req.Server.Folder {
		return true
	}
	return !s.folder.Diverged && (req.History == nil || req.History.Progress >= s.folder.Progress)
}

// DemoteDiverged ends a restore. A marked server stays a member only of the groups that have no
// other, and is healed in the rest.
func (r Restore) DemoteDiverged(now time.Time) {
	c := r.cluster
	for _, s := range c.Servers() {
		if !s.folder.Diverged {
			continue
		}
		c.editAll(s.Id, now, func(e edit) {
			if slices.ContainsFunc(e.Sound(), func(id uint32) bool { return !c.servers[id].folder.Diverged }) {
				e.outdate(s.Id, nil)
			}
		})
	}
	for _, s := range c.Servers() {
		if s.folder.Diverged {
			c.editFolder(s).Diverged = false
		}
	}
}
