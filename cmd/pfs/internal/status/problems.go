package status

import (
	"fmt"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// remarks collects the lines of pfs status whose conditions hold.
type remarks []string

func (r *remarks) add(holds bool, format string, args ...any) {
	if holds {
		*r = append(*r, fmt.Sprintf(format, args...))
	}
}

// problems lists what somebody should see to, the causes before their effects.
// Scripts rely on the exit status that follows from it, so a mere risk is a warning.
func (s status) problems() []string {
	problems := remarks{}
	add := problems.add
	add(s.Behind != 0, "%s", wire.BehindAdvice(s.Behind))
	add(len(s.Servers) == 0, "no I/O server has joined: start pfsd io")
	for _, m := range s.MetaServers {
		add(!m.Reachable, "a metadata server is down or out of reach: %s", m.Error)
	}
	add(s.MetaSpace.nearlyFull(), "the metadata server's disk is nearly full: remove files, or free space on it")
	add(s.MetaSpace.shortOfInodes(), "the metadata server's disk is short of inodes: remove other programs' files from it")
	for _, server := range s.Servers {
		switch id := server.ID; {
		case server.Role == health.Drained: // nothing depends on it
		case server.State == health.Down && server.Reachable:
			add(true, "I/O server %d answers here, but the metadata server does not hear from it: see its log", id)
		case server.State == health.Down:
			add(true, "I/O server %d is down: start its pfsd", id)
		case !server.Reachable && !server.heardSinceProbe:
			add(true, "I/O server %d does not answer (%s), and may just have stopped: see that its pfsd is running", id, server.Error)
		case !server.Reachable:
			add(true, "I/O server %d is up, but not from here (%s): check the firewall, and its --advertise", id, server.Error)
		case server.Space.shortOfInodes():
			add(true, "I/O server %d is short of inodes, and gets no new files: remove files, or add a server and run pfs rebalance", id)
		default:
			add(server.Space.nearlyFull(), "I/O server %d is nearly full: remove files, or add a server and run pfs rebalance", id)
		}
	}
	add(len(s.Awaited) > 0, "the restore waits for I/O servers %s: start them, or retire each with pfs remove --lost", output.IDs(s.Awaited))
	g := s.Groups
	for _, salvage := range g.Salvages {
		add(true, "%s", salvage.Describe(g))
	}
	add(g.Unavailable > 0, "data is unavailable in %s", g.Some(g.Unavailable))
	add(g.Degraded > g.Unavailable, "data has fewer copies than were asked for in %s", g.Some(g.Degraded))
	problems = append(problems, s.Parity.problems()...)
	add(g.Unwritable > 0, "writes are refused in %s, which have fewer current copies than their --min-copies", g.Some(g.Unwritable))
	if n := s.DamagedFiles; n != nil {
		add(*n > 0, "data is lost in %s: pfs damaged lists them, and pfs recover gets back what is left; then remove or replace them", output.Count(*n, "file"))
	}
	return problems
}

// warnings lists the risks, by which no data is lost or unavailable yet.
func (s status) warnings() []string {
	warnings := remarks{}
	add, g := warnings.add, s.Groups
	add(s.Unconfirmed && s.Behind == 0 && len(s.Awaited) == 0, "the metadata server has just started, and clients wait until the I/O servers have confirmed that its folder is current")
	warnings = append(warnings, s.diskWarnings()...)
	warnings = append(warnings, s.Pools.warnings()...)
	if t := s.Snapshots; t != nil {
		add(t.Overdue > 0, "scheduled snapshots are overdue in %s: see the metadata server's log", output.Count(t.Overdue, "folder"))
	}
	if t := s.Tiering; t != nil {
		add(t.Failing > 0, "tiering can't move some files in %s: pfs tier status says why", output.Count(t.Failing, "folder"))
	}
	risk := s.Metadata.warning()
	add(risk != "", "%s", risk)
	add(g.Auditing > 0, "the files in %s have yet to be checked for lost data, as after a loss or a drain", g.Some(g.Auditing))
	for _, server := range s.Servers {
		add(server.Quarantine.Objects > 0, "I/O server %d has %v in its quarantine, which may be the last copies of some bytes: see pfs quarantine list", server.ID, server.Quarantine)
	}
	for _, p := range s.Partitions {
		add(true, "%s", p.warning())
	}
	add(g.SharingHost > 0, "copies share a host in %s: start an I/O server on another host", g.Some(g.SharingHost))
	add(g.InOneDomain > 0, "all copies are in one failure domain in %s: if that lasts, add disks to the smaller domains", g.Some(g.InOneDomain))
	return warnings
}
