package placement

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// Quarantined returns what the server last reported of its quarantine, or nil.
func (s *Server) Quarantined() *wire.Quarantined { return s.folder.Quarantined }

// sender returns the server whose registered process has sent a request.
func (c *Cluster) sender(req *wire.BeatRequest) (*Server, error) {
	s, h := c.servers[req.Id], req.History
	// Whatever is amiss with either side's history, a registration settles it.
	if s == nil || !s.registered || s.Folder != req.Folder || s.process.instance != req.Instance || h.GetSequence() > c.state.Sequence {
		return nil, notRegistered(req.Id)
	}
	return s, nil
}

func notRegistered(id uint32) error {
	return wire.Failf(wire.CodeRegister, "I/O server %d is not registered", id)
}

// NoteProgress takes a server's progress, or the state of its disk, between its heartbeats. That is no sign of health.
func (c *Cluster) NoteProgress(req *wire.BeatRequest) error {
	s, err := c.sender(req)
	if err == nil {
		c.Folders.noteHistory(s, req.History)
		c.Folders.noteDisk(s, cmp.Or(req.Disk, s.Disk))
		c.index.forgetChoice()
	}
	return err
}

// Heartbeat takes a heartbeat.
func (c *Cluster) Heartbeat(req *wire.BeatRequest, now time.Time) error {
	s, err := c.sender(req)
	if err != nil {
		return err
	}
	h := req.History
	if h != nil && h.Progress < s.process.progress {
		return notRegistered(req.Id)
	}
	c.index.forgetChoice()
	c.Network.noteHeartbeat(s, req.Unreachable, now)
	c.Folders.noteDisk(s, req.Disk)
	s.heardAt, s.mapVersion = now, max(s.mapVersion, req.MapVersion)
	s.process.heardAt, s.process.suspect = now, nil
	if c.Folders.noteHistory(s, h); req.Quarantined != nil && !proto.Equal(req.Quarantined, cmp.Or(s.folder.Quarantined, &wire.Quarantined{})) {
		c.Folders.edit(s).Quarantined = req.Quarantined
	}
	s.process.progress = s.folder.Progress
	for _, id := range req.Left {
		if slices.Contains(c.Group(id).GetLeavers(), s.Id) {
			c.edit(id, now, func(e edit) { e.forget(s.Id) })
		}
	}
	if req.Leaving {
		s.left, s.registered = true, false
		c.Steer(now)
	}
	return nil
}
