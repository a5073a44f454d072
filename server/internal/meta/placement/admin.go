package placement

import (
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// Named returns the server that an admin has named.
func (c *Cluster) Named(id uint32) (*Server, error) {
	if s := c.servers[id]; s != nil && !s.Removed() {
		return s, nil
	}
	return nil, wire.Errorf(syscall.ENXIO, "there is no I/O server %d: pfs status lists them", id)
}

func (c *Cluster) setRole(s *Server, role wire.ServerRole) {
	record := proto.CloneOf(s.Server)
	record.Role = role
	c.putServer(record)
}

// SetMaintenance sets whether servers that are away are waited for without end.
func (c *Cluster) SetMaintenance(on bool) { c.state.Maintenance = on }

// Drain begins to move a server's groups to others, or ends that.
func (c *Cluster) Drain(req *wire.DrainRequest) error {
	s, err := c.Named(req.Server)
	switch {
	case err != nil || req.Cancel == s.Active():
		return err
	case req.Cancel:
		c.setRole(s, wire.ServerRole_SERVER_ROLE_ACTIVE)
		return nil
	}
	others := c.Active() - 1
	if others == 0 {
		return wire.Errorf(syscall.ERANGE, "no other I/O server can take the data: start one first")
	}
	for _, g := range c.Groups() {
		if int(g.Copies) > others && !req.FewerCopies {
			return wire.Errorf(syscall.ERANGE, "%d other I/O servers can't hold %d copies: start one more first, or give --fewer-copies", others, g.Copies)
		}
	}
	c.setRole(s, wire.ServerRole_SERVER_ROLE_DRAINING)
	return nil
}

// CheckRemoval returns why a server can't be removed as asked, or nil.
func (c *Cluster) CheckRemoval(req *wire.RemoveServerRequest, now time.Time) error {
	s, err := c.Named(req.Server)
	switch {
	case err != nil:
		return err
	case req.Lost && !s.Gone(now):
		return wire.Errorf(syscall.EBUSY, "I/O server %d was up less than %v ago: use pfs drain to keep its data", s.Id, c.GoneAfter())
	case !req.Lost && c.Load(s, now) > 0:
		return wire.Errorf(syscall.EBUSY, "I/O server %d still holds data: run pfs drain %[1]d first, or give --lost if it is gone for good", s.Id)
	case !req.Lost && s.Quarantined().GetObjects() > 0:
		return wire.Errorf(syscall.EBUSY, "the quarantine of I/O server %d is not empty, and may have the last copies of some bytes: see pfs quarantine list", s.Id)
	}
	return nil
}

// Remove takes a server out of the cluster, with whatever only it has.
func (c *Cluster) Remove(id uint32, now time.Time) {
	s := c.servers[id]
	s.registered, s.left = false, true
	c.setRole(s, wire.ServerRole_SERVER_ROLE_REMOVED)
	c.editAll(id, now, func(e edit) { e.lose(id, false) })
}

// Adopt takes the servers and groups of a map that an I/O server has kept, after a
// restore. It returns the servers whose folders it had not known.
func (c *Cluster) Adopt(m *wire.ClusterMap, now time.Time) (unknown []uint32) {
	c.state.MapVersion = max(c.state.MapVersion, m.Version)
	for _, record := range m.Servers {
		if old := c.servers[record.Id]; old == nil || old.Folder != record.Folder {
			unknown = append(unknown, record.Id)
			c.putServer(record).expect(now)
		} else {
			c.putServer(record)
		}
		c.state.NextServer = max(c.state.NextServer, record.Id+1)
	}
	for _, g := range m.Groups {
		c.putGroup(g)
		c.state.NextGroup = max(c.state.NextGroup, g.Id+1)
	}
	return unknown
}

// Await notes that a server has reported to a restored metadata server, which lets
// nobody in before all have. Whatever it has been told, the sequence is past that now.
func (c *Cluster) Await(id uint32, told uint64, now time.Time) {
	s := c.servers[id]
	s.heardAt, c.state.Sequence = now, max(c.state.Sequence, told)
	if s.folder.Told != 0 {
		c.editFolder(s).Told = 0
	}
}
