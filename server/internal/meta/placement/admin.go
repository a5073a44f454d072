package placement

import (
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// An Admin carries out an admin's commands.
type Admin struct {
	cluster *Cluster
	vacant  layout.Pool
}

// Admin returns the cluster's side of the commands.
func (c *Cluster) Admin() Admin { return Admin{cluster: c} }

// Vacating returns an Admin that lets a pool's last server be drained, since the caller has found no data in that pool.
func (a Admin) Vacating(pool layout.Pool) Admin { return Admin{a.cluster, pool} }

// Named returns the server that an admin has named.
func (c *Cluster) Named(id uint32) (*Server, error) {
	if s := c.servers[id]; s != nil && !s.Removed() {
		return s, nil
	}
	return nil, wire.Errorf(syscall.ENXIO, "there is no I/O server %d: pfs status lists them", id)
}

func (a Admin) setRole(s *Server, role wire.ServerRole) {
	record := proto.CloneOf(s.Server)
	record.Role = role
	a.cluster.putServer(record)
}

// SetMaintenance sets whether servers that are away are waited for without end.
func (a Admin) SetMaintenance(on bool) { a.cluster.state.Maintenance = on }

// Drain begins to move a server's groups to others, or ends that.
func (a Admin) Drain(req *wire.DrainRequest) error {
	c := a.cluster
	s, err := c.Named(req.Server)
	switch {
	case err != nil || req.Cancel == s.Active():
		return err
	case req.Cancel:
		a.setRole(s, wire.ServerRole_SERVER_ROLE_ACTIVE)
		return nil
	}
	if c.Active() == 1 {
		return wire.Errorf(syscall.ERANGE, "no other I/O server can take the data: start one first")
	}
	for _, g := range c.Groups() {
		if err := a.checkPlaces(g, s, req.FewerCopies); err != nil {
			return err
		}
	}
	a.setRole(s, wire.ServerRole_SERVER_ROLE_DRAINING)
	return nil
}

// checkPlaces refuses the drain of an active server that a group can't do without.
func (a Admin) checkPlaces(g *wire.Group, s *Server, fewerCopies bool) error {
	ps := a.cluster.arranged().pools
	own, places := ps.of(g), ps.places(g)
	if g.InPool() == a.vacant && a.cluster.LastOf(s.Id) == a.vacant {
		own, places = ps.everywhere, len(ps.everywhere.spread)
	}
	if !own.has(s) && !slices.Contains(g.Holders(), s.Id) {
		return nil
	}
	var ofPool string
	if len(ps.named) > 1 && own.name != "" {
		ofPool = " of pool " + string(own.name)
	}
	switch others := places - 1; {
	case others == 0:
		return wire.Errorf(syscall.ERANGE, "no other I/O server%s can take the data: start one first, or empty the pool with pfs migrate, and of what the trash and snapshots keep there", ofPool)
	case g.Set != nil && own.has(s) && len(own.spread) <= g.Set.Scheme().Objects() && !fewerCopies:
		return wire.Errorf(syscall.ERANGE, "%d other I/O servers%s can't hold parity %v: start one more first, or give --fewer-copies", len(own.spread)-1, ofPool, g.Set.Scheme())
	case int(g.Copies) > others && !fewerCopies:
		return wire.Errorf(syscall.ERANGE, "%d other I/O servers%s can't hold %d copies: start one more first, or give --fewer-copies", others, ofPool, g.Copies)
	}
	return nil
}

// CheckRemoval returns why a server can't be removed as asked, or nil.
func (a Admin) CheckRemoval(req *wire.RemoveServerRequest, now time.Time) error {
	c := a.cluster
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
func (a Admin) Remove(id uint32, now time.Time) {
	c := a.cluster
	s := c.servers[id]
	s.registered, s.left = false, true
	a.setRole(s, wire.ServerRole_SERVER_ROLE_REMOVED)
	c.editAll(id, now, func(e edit) { e.lose(id, false) })
}
