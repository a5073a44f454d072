package meta

import (
	"context"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/version"
	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) status(ctx context.Context, _ *wire.Empty) (*wire.StatusReply, error) {
	disk, err := s.config.Folder.Space()
	if err != nil {
		return nil, err
	}
	reply := &wire.StatusReply{Disk: disk, Version: version.String()}
	return reply, s.run(ctx, 0, func(tx *txn) error {
		reply.Cluster, reply.Inodes, reply.Sessions = s.super.Cluster, s.super.Inodes, uint32(len(s.sessions))
		reply.Maintenance, reply.SingleCopyFiles, reply.Health = s.super.Maintenance, s.super.SingleCopyFiles, s.cluster.health(tx.now)
		reply.BackupTime, reply.Awaited = s.super.BackupTime, s.awaited()
		for _, server := range s.cluster.sorted() {
			id := server.record.Id
			reply.Servers = append(reply.Servers, &wire.ServerStatus{
				Server: server.record, Version: server.version, Up: s.cluster.up(id, tx.now),
				Disk: server.disk, Groups: uint32(s.cluster.placement().load[id]),
			})
		}
		return nil
	})
}

func (c *cluster) health(now time.Time) *wire.Health {
	h := &wire.Health{Groups: uint32(len(c.groups))}
	count := func(n *uint32, holds bool) {
		if holds {
			*n++
		}
	}
	for _, g := range c.groups {
		running := slices.DeleteFunc(g.Sound(), func(id uint32) bool { return !c.up(id, now) })
		count(&h.Degraded, len(running) < int(g.Copies))
		count(&h.Unavailable, len(running) == 0)
		count(&h.Healing, len(g.Joiners) > 0)
		count(&h.Moving, g.Moving != 0)
		count(&h.Crowded, len(g.Members) <= int(g.Copies) && slices.ContainsFunc(g.Members, func(id uint32) bool { return c.neighbours(id, g.Members) > 0 }))
	}
	for id, server := range c.servers {
		for _, p := range server.progress {
			if c.up(id, now) {
				h.Objects, h.ObjectsDone = h.Objects+p.Objects, h.ObjectsDone+p.Done
			}
		}
	}
	return h
}

// named returns the server that an admin has named.
func (c *cluster) named(id uint32) (*ioServer, error) {
	if s := c.servers[id]; s != nil && s.record.Role != wire.ServerRole_SERVER_ROLE_REMOVED {
		return s, nil
	}
	return nil, wire.Errorf(syscall.ENXIO, "there is no I/O server %d: pfs status lists them", id)
}

func (tx *txn) setRole(server *ioServer, role wire.ServerRole) {
	record := proto.CloneOf(server.record)
	record.Role = role
	tx.putServer(record)
	tx.config.Log.Info("an I/O server has a new role", zap.Uint32("id", record.Id), zap.Stringer("role", role))
	tx.publishMap()
	tx.steer()
}

func (s *Server) drain(ctx context.Context, req *wire.DrainRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		server, err := s.cluster.named(req.Server)
		switch {
		case err != nil || req.Cancel == server.active():
			return err
		case req.Cancel:
			tx.setRole(server, wire.ServerRole_SERVER_ROLE_ACTIVE)
			return nil
		}
		others := len(s.cluster.placement().spread) - 1
		if others == 0 {
			return wire.Errorf(syscall.ERANGE, "no other I/O server can take the data: start one first")
		}
		for _, g := range s.cluster.groups {
			if int(g.Copies) > others && !req.FewerCopies {
				return wire.Errorf(syscall.ERANGE, "%d other I/O servers can't hold %d copies: start one more first, or give --fewer-copies", others, g.Copies)
			}
		}
		tx.setRole(server, wire.ServerRole_SERVER_ROLE_DRAINING)
		return nil
	})
}

func (s *Server) removeServer(ctx context.Context, req *wire.RemoveServerRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		id := req.Server
		server, err := s.cluster.named(id)
		switch {
		case err != nil:
			return err
		case req.Lost && !s.cluster.gone(id, tx.now):
			return wire.Errorf(syscall.EBUSY, "I/O server %d was up less than %v ago: use pfs drain to keep its data", id, s.cluster.goneAfter())
		case req.Lost && s.super.Restoring:
			tx.giveUpOn(id)
			return nil
		case s.super.Restoring:
			return tx.checkRestored()
		case !req.Lost && s.cluster.placement().load[id] > 0:
			return wire.Errorf(syscall.EBUSY, "I/O server %d still holds data: run pfs drain %[1]d first, or give --lost if it is gone for good", id)
		}
		tx.retire(server)
		return nil
	})
}

// retire takes a server out of the cluster, with whatever only it has.
func (tx *txn) retire(server *ioServer) {
	id := server.record.Id
	for _, g := range tx.cluster.sortedGroups() {
		tx.redraft(g, func(d draft) {
			if d.remove(id); len(d.Members) > 0 || len(g.Members) == 0 {
				d.reviewShaken()
				return
			}
			// An old copy would give wrong bytes, where none gives an error.
			d.Losses++
			for _, stale := range d.Holders() {
				d.dismiss(stale)
			}
		})
	}
	server.registered, server.left = false, true
	tx.setRole(server, wire.ServerRole_SERVER_ROLE_REMOVED)
}

func (s *Server) maintenance(ctx context.Context, req *wire.MaintenanceRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, 0, func(tx *txn) error {
		s.super.Maintenance = req.On
		tx.appendState()
		return nil
	})
}
