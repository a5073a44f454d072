package wire

import (
	"fmt"
	"slices"
)

// Hosts counts the hosts of the I/O servers that take new files.
func (s *StatusReply) Hosts() int {
	var firsts []*Server // one of each host
	for _, server := range s.Servers {
		seen := slices.ContainsFunc(firsts, func(first *Server) bool { return first.ClosenessTo(server.Server) == SameHost })
		if !seen && !server.Draining() {
			firsts = append(firsts, server.Server)
		}
	}
	return len(firsts)
}

// Server returns the I/O server with that id, or nil.
func (s *StatusReply) Server(id uint32) *ServerStatus {
	for _, server := range s.Servers {
		if server.Server.GetId() == id {
			return server
		}
	}
	return nil
}

// OnMetaDisk reports whether an I/O server is known to share the metadata server's disk.
func (s *StatusReply) OnMetaDisk(id uint32) bool {
	disk := s.Disk.GetId()
	return disk != "" && disk == s.Server(id).GetDisk().GetId()
}

// Draining reports whether the server is being emptied, or has been.
func (s *ServerStatus) Draining() bool { return s.Server.GetRole() == ServerRole_SERVER_ROLE_DRAINING }

// Space adds up the disks of the I/O servers that are up and take new files. A
// disk counts once, however many servers share it. The sum has inodes only if every disk has.
func (s *StatusReply) Space() *Disk {
	sum, seen, counted := &Disk{}, map[string]bool{}, true
	for _, server := range s.Servers {
		if disk := server.Disk; server.Up && !server.Draining() && disk != nil && !seen[disk.Id] {
			seen[disk.Id] = true
			sum.Total, sum.Free, sum.Available = sum.Total+disk.Total, sum.Free+disk.Free, sum.Available+disk.Available
			sum.Inodes, sum.AvailableInodes = sum.Inodes+disk.Inodes, sum.AvailableInodes+disk.AvailableInodes
			counted = counted && disk.Inodes > 0
		}
	}
	if !counted {
		sum.Inodes, sum.AvailableInodes = 0, 0
	}
	return sum
}

// BehindAdvice says what to do about a metadata server that an I/O server has found to be behind.
func BehindAdvice(witness uint32) string {
	return fmt.Sprintf("the metadata server has an older namespace than I/O server %d has seen, as after a rollback of its folder or database, and serves nothing: "+
		"check its --dir and --store, and put the newer namespace back; if that is gone, start it on an empty one with --restore, "+
		"from the backups folder of an I/O server or, if it has served clients since the rollback, from a file that pfs backup makes now", witness)
}
