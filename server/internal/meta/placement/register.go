package placement

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func refuse(format string, args ...any) error { return wire.Failf(wire.CodeRefused, format, args...) }

// An Admission is the outcome of a registration.
type Admission struct {
	Server uint32
	// Progress is what the folder must store, and report, before it serves.
	Progress uint64
	// Outdated says that the folder has gone back in time.
	Outdated bool
}

// A registrar takes the steps of a registration.
type registrar struct{ cluster *Cluster }

// Register lets an I/O server in. The error is a [*BehindError] if this metadata
// server is the one at fault.
func (c *Cluster) Register(req *wire.RegisterRequest, now time.Time) (Admission, error) {
	if req.Server.GetFolder() == "" || req.Server.Addr == "" {
		return Admission{}, refuse("an I/O server must name its address and its folder")
	}
	if err := (layout.Layout{Pool: layout.Pool(req.Server.Pool)}).Validate(); err != nil {
		return Admission{}, refuse("%v", err)
	}
	c.index.forgetChoice()
	r := registrar{c}
	if err := r.checkNotBehind(req); err != nil {
		return Admission{}, err
	}
	id, err := r.identify(req, now)
	if err != nil {
		return Admission{}, err
	}
	outdated := false
	if known := c.servers[id]; known != nil && known.Folder == req.Server.Folder {
		if err := known.checkAlone(req, now); err != nil {
			return Admission{}, err
		}
		if outdated, err = known.checkHistory(req); err != nil {
			return Admission{}, err
		}
	}
	s := r.enrol(id, req, outdated, now)
	c.Folders.noteDisk(s, req.Disk)
	s.process = process{instance: req.Instance, heardAt: now, rival: s.process.rival}
	// A server that is outdated is not ready before its folder has the new progress.
	if s.registered = req.Ready && !outdated; s.registered {
		s.heardAt, s.left = now, false
		c.Network.noteReady(s.Id, now)
	}
	progress := r.noteRegistration(s, req, outdated, now)
	s.process.progress = s.folder.Progress
	return Admission{s.Id, progress, outdated}, nil
}

// identify returns the id that a data folder may serve as, or 0 for a new one.
func (r registrar) identify(req *wire.RegisterRequest, now time.Time) (uint32, error) {
	applicant := req.Server
	var atAddr *Server
	for _, known := range r.cluster.servers {
		switch {
		case known.Folder == applicant.Folder && known.Removed():
			return 0, refuse("the data folder was I/O server %d, which has been removed: start with an empty folder", known.Id)
		case known.Folder == applicant.Folder:
			return known.Id, nil
		case known.Addr == applicant.Addr && !known.Removed():
			atAddr = known
		}
	}
	switch {
	case applicant.Id != 0:
		return 0, refuse("the data folder was I/O server %d, which has been replaced: start with an empty folder", applicant.Id)
	case req.Replace != 0:
		return req.Replace, r.checkReplace(req.Replace, now)
	case atAddr != nil:
		return 0, refuse("the data folder is empty, but %s is the address of I/O server %d: mount its disk, or give --replace %[2]d if its data is lost", atAddr.Addr, atAddr.Id)
	}
	return 0, nil
}

func (r registrar) checkReplace(id uint32, now time.Time) error {
	c := r.cluster
	old := c.servers[id]
	if old == nil || old.Removed() {
		return refuse("there is no I/O server %d to replace: pfs status lists them", id)
	}
	if old.Fading(now) {
		return wire.Failf(wire.CodeUnavailable, "I/O server %d was up less than %v ago: waiting to see whether it still runs", id, c.GoneAfter())
	}
	if !old.Gone(now) {
		return refuse("I/O server %d was up less than %v ago: stop it before replacing it", id, c.GoneAfter())
	}
	return nil
}

// enrol stores what a registration says of a server, and what follows for its groups.
func (r registrar) enrol(id uint32, req *wire.RegisterRequest, outdated bool, now time.Time) *Server {
	c := r.cluster
	record := &wire.Server{Id: id, Addr: req.Server.Addr, Domain: req.Server.Domain, Host: req.Server.Host, Folder: req.Server.Folder, Restarts: req.Server.Restarts}
	known, pool := c.servers[id], layout.Pool(req.Server.Pool)
	if known == nil {
		settlePool(record, pool, nil)
		record.Id = c.state.NextServer
		c.state.NextServer++
		return c.putServer(record)
	}
	inheritDomain(record, known.Server)
	settlePool(record, pool, known.Server)
	replaced := known.Folder != record.Folder
	if record.Role = known.Role; !req.Ready && !replaced {
		record.Restarts = known.Restarts
	}
	switch {
	case replaced:
		r.restart(id, now, func(e edit) { e.lose(id, true) })
	case outdated:
		r.restart(id, now, func(e edit) { e.outdate(id, known.held(req, c.Group(e.Id))) })
	case record.Restarts != known.Restarts:
		r.restart(id, now, func(e edit) { e.losePower(id) })
	case req.Started:
		r.restart(id, now, func(edit) {})
	}
	if proto.Equal(known.Server, record) {
		return known
	}
	return c.putServer(record)
}

// restart takes account of a new process of a server. fate is what that does to its copy of a group.
func (r registrar) restart(id uint32, now time.Time, fate func(edit)) {
	c := r.cluster
	c.editAll(id, now, func(e edit) {
		if id == e.Primary() && len(e.Holders()) > 1 || id == e.Salvager {
			// A new epoch fences what the last process had sent to others.
			e.beginTerm()
		}
		if e.Joiner(id) != nil {
			e.setAbsent(id)
		}
		fate(e)
		g := c.groups[e.Id]
		g.drops, g.rejoinAt, g.trial.tooLittle = 0, time.Time{}, nil
	})
}
