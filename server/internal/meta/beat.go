package meta

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) beat(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
	var server *ioServer
	err := s.run(ctx, 0, func(tx *txn) error {
		server = s.cluster.servers[req.Id]
		if server == nil || !server.registered || server.record.Folder != req.Folder {
			return wire.Failf(wire.CodeRegister, "I/O server %d is not registered", req.Id)
		}
		server.heardAt, server.disk, server.progress = tx.now, req.Disk, req.Progress
		server.mapVersion = max(server.mapVersion, req.MapVersion)
		server.tallies.note(req.Tally, tx.now)
		tx.noteLeft(req.Id, req.Left)
		if req.Leaving {
			server.left, server.registered = true, false
			tx.steer()
		}
		return nil
	})
	if err == nil {
		err = s.finishChores(ctx, req.Done)
	}
	if err != nil || req.Leaving {
		return &wire.BeatReply{}, err
	}
	return s.awaitNews(ctx, server, req)
}

// noteLeft records that a server has deleted its copy of some groups.
func (tx *txn) noteLeft(server uint32, groups []uint32) {
	for _, id := range groups {
		if g := tx.cluster.groups[id]; g != nil {
			tx.redraft(g, func(d draft) { d.Leavers = without(d.Leavers, server) })
		}
	}
	if tx.dirty() {
		tx.publishMap()
	}
}

// awaitNews returns a newer map or chores, or nothing after a while.
func (s *Server) awaitNews(ctx context.Context, server *ioServer, req *wire.BeatRequest) (*wire.BeatReply, error) {
	reply, until := &wire.BeatReply{}, time.Now().Add(s.cluster.beatHold())
	var unfinished []*group
	return reply, s.run(ctx, 0, func(tx *txn) error {
		for _, g := range unfinished {
			g.hasChores = true
		}
		if len(reply.Chores) == 0 {
			if groups := s.takeGroupsWithChores(req.Id); len(groups) > 0 {
				tx.unlocked = func(context.Context) (err error) {
					reply.Chores, unfinished, err = s.nextChores(groups)
					return err
				}
				return errAgain
			}
		}
		recent, err := tx.recentChores(req.Id)
		if err != nil {
			return err
		}
		if reply.Chores = append(reply.Chores, recent...); len(reply.Chores) == 0 && req.MapVersion == s.super.MapVersion && tx.now.Before(until) {
			news := server.news.wait()
			tx.unlocked = func(ctx context.Context) error { return sleep(ctx, news, time.Until(until)) }
			return errAgain
		}
		if reply.Now = tx.now.UnixNano(); req.MapVersion != s.super.MapVersion {
			reply.Map, reply.Sessions = s.clusterMap(), s.liveSessions()
		}
		return nil
	})
}
