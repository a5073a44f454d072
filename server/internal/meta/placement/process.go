package placement

import (
	"bytes"
	"net"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A process is the one that was last let in with a server's folder.
type process struct {
	instance uint64
	heardAt  time.Time
	// progress is the least that its next heartbeat can have. The folder's record may have
	// more, from a report that has overtaken that heartbeat.
	progress uint64
	// rival is another that has asked to be let in meanwhile.
	rival rival
	// suspect is the last registration, if it was from a folder that seemed outdated.
	suspect *applicant
}

type rival struct {
	instance uint64
	since    time.Time
}

type applicant struct{ instance, progress uint64 }

// checkAlone keeps two processes from serving copies of one folder. A new one waits
// until the last is known to have ended, and is refused if that one is heard meanwhile.
func (s *Server) checkAlone(req *wire.RegisterRequest, now time.Time) error {
	p := &s.process
	if req.Instance != 0 && req.Instance == p.instance || s.left && !p.heardAt.After(s.heardAt) ||
		now.Sub(p.heardAt) > s.timing.GoneAfter() || s.displacedBy(req) {
		return nil
	}
	if p.rival.instance != req.Instance || p.rival.since.IsZero() {
		p.rival = rival{req.Instance, now}
	}
	// A heartbeat that was sent just before a process died can arrive after it.
	if p.heardAt.Sub(p.rival.since) <= s.timing.HeartbeatHold() {
		return wire.Failf(wire.CodeUnavailable, "I/O server %d was at %s a moment ago: waiting to see whether it still runs there", s.Id, s.Addr)
	}
	p.rival = rival{}
	return wire.Failf(wire.CodeSuperseded,
		"the data folder is a copy of that of I/O server %d, which is running at %s: two servers can't share an identity, so stop that one first, or start with an empty folder", s.Id, s.Addr)
}

// displacedBy reports whether the applicant has what the last process would hold if it
// still ran: its port, or the lock on its folder.
func (s *Server) displacedBy(req *wire.RegisterRequest) bool {
	host := func(addr string) string {
		host, _, _ := net.SplitHostPort(addr)
		return host
	}
	// The first release names no path.
	samePath := len(s.folder.Path) == 0 || len(req.Path) == 0 || bytes.Equal(s.folder.Path, req.Path)
	return s.Addr == req.Server.Addr || host(s.Addr) == host(req.Server.Addr) && samePath
}
