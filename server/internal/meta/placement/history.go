package placement

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A folder can go back in time, as when a virtual machine is rolled back. So each
// I/O server remembers the metadata server's sequence, and the metadata server remembers
// each I/O server's progress. Neither tells the other of a number before it has stored
// it, and so whichever reports less than the other remembers has gone back.

// maxStarts bounds the starts that a folder's record remembers.
const maxStarts = 32

// A BehindError means that an I/O server has seen a later namespace than this one.
type BehindError struct{ Server uint32 }

func (e *BehindError) Error() string {
	return fmt.Sprintf("the metadata server has an older namespace than I/O server %d has seen", e.Server)
}

func (r registrar) checkNotBehind(req *wire.RegisterRequest) error {
	c := r.cluster
	id, told := req.Server.Id, c.state.Sequence
	if s := c.servers[id]; s != nil && s.Folder == req.Server.Folder && s.folder.Told != 0 {
		told = s.folder.Told
	}
	if id >= c.state.NextServer || req.History.GetSequence() > told || req.Known.GetVersion() > c.state.MapVersion {
		return &BehindError{id}
	}
	return nil
}

// checkHistory reports whether the applicant's folder has gone back in time.
func (s *Server) checkHistory(req *wire.RegisterRequest) (outdated bool, _ error) {
	if req.History == nil || req.History.Progress >= s.folder.Progress {
		return false, nil
	}
	// A request that was held up on its way says the same, but is not repeated.
	if now := (applicant{req.Instance, req.History.Progress}); s.process.suspect == nil || *s.process.suspect != now {
		s.process.suspect = &now
		return false, wire.Failf(wire.CodeUnavailable, "the data folder is older than I/O server %d's has been", s.Id)
	}
	return true, nil
}

// held returns how current an outdated folder's copy of a group is, by the folder's own
// map and history. That is nil if it had no copy that was ever current.
func (s *Server) held(req *wire.RegisterRequest, g *wire.Group) *wire.Former {
	h, groups := req.History, req.Known.GetGroups()
	has := &wire.Former{Server: s.Id, Until: h.Sequence, Durable: h.Durable}
	at := slices.IndexFunc(groups, func(then *wire.Group) bool { return then.Id == g.Id })
	if at < 0 {
		if req.Known == nil {
			return nil
		}
		return has // the group's files are all newer
	}
	then := groups[at]
	if then.Salvager != 0 || !slices.Contains(then.Sound(), s.Id) {
		return then.FormerOf(s.Id)
	}
	// A member that was stopped missed nothing until it ran again, if the group stayed as it was.
	start := slices.IndexFunc(s.folder.Starts, func(start *wire.Start) bool { return start.Progress == h.Progress })
	if h.Stopped && start >= 0 && then.Epoch == g.Epoch {
		has.Until = s.folder.Starts[start].Sequence
		has.Durable = has.Until
	}
	return has
}

// noteRegistration brings a folder's record up to date, and returns the progress that the folder is to store.
func (r registrar) noteRegistration(s *Server, req *wire.RegisterRequest, outdated bool, now time.Time) (progress uint64) {
	c := r.cluster
	c.Folders.noteHeard(s, now)
	h, was := req.History, s.folder
	if was.Told != 0 || !bytes.Equal(was.Path, req.Path) || was.Unrecorded != (h == nil) {
		f := c.Folders.edit(s)
		f.Told, f.Path, f.Unrecorded = 0, req.Path, h == nil
	}
	if outdated {
		// The folder that this one is a copy of may come back too. It must then be the
		// one behind, however far it has got since it last reported.
		const leap = 1 << 20
		return s.folder.Progress + leap
	}
	if h.GetStopped() && !was.Unrecorded && !slices.ContainsFunc(was.Starts, func(start *wire.Start) bool { return start.Progress == h.Progress }) {
		c.Advance(0)
		f := c.Folders.edit(s)
		f.Starts = append(f.Starts[max(0, len(f.Starts)-maxStarts+1):], &wire.Start{Progress: h.Progress, Sequence: c.state.Sequence})
	}
	if c.Folders.noteHistory(s, h); req.Ready {
		return h.GetProgress()
	}
	return h.GetProgress() + 1
}
