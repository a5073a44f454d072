package meta

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) beat(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
	farewell := &wire.BeatReply{}
	err := s.run(ctx, 0, func(tx *txn) error {
		if s.super.Behind != 0 {
			return wire.Failf(wire.CodeRegister, "I/O server %d is not registered", req.Id)
		}
		informed := !s.cluster.ChangedSince(req.MapVersion)
		err := s.cluster.Beat(req, tx.now)
		if tx.saveCluster(); err != nil {
			return err
		}
		c := s.contacts.of(req.Id)
		c.progress, c.stored, c.quarantined = req.Progress, req.History.GetSequence(), req.Quarantined
		c.tallies.note(req.Tally, tx.now)
		if req.Leaving && informed {
			// By the map that it has, its folder is current up to this very moment.
			s.cluster.Advance(0)
			tx.saveCluster()
			farewell.Sequence = s.super.Sequence
		}
		return nil
	})
	if err == nil {
		err = s.finishChores(ctx, req.Done)
	}
	if err != nil || req.Leaving {
		return farewell, err
	}
	return s.awaitNews(ctx, req)
}

// awaitNews returns a newer map or sequence, or chores, or nothing after a while.
func (s *Server) awaitNews(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
	reply, until := &wire.BeatReply{}, time.Now().Add(s.cluster.BeatHold())
	var unfinished []*groupChores
	return reply, s.run(ctx, 0, func(tx *txn) error {
		for _, g := range unfinished {
			g.unscanned = true
		}
		if err := tx.checkNotBehind(); err != nil {
			return err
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
		c := s.contacts.of(req.Id)
		informed := req.MapVersion == s.super.MapVersion && (req.History == nil || c.sequence == s.super.Sequence)
		if reply.Chores = append(reply.Chores, recent...); len(reply.Chores) == 0 && informed && tx.now.Before(until) {
			news := c.news.wait()
			tx.unlocked = func(ctx context.Context) error { return sleep(ctx, news, time.Until(until)) }
			return errAgain
		}
		reply.Now, reply.Sequence, c.sequence = tx.now.UnixNano(), s.super.Sequence, s.super.Sequence
		switch {
		case req.MapVersion == s.super.MapVersion:
		case req.History != nil && !s.cluster.ChangedSince(req.MapVersion):
			reply.Version, reply.Sessions = s.super.MapVersion, s.liveSessions()
		default:
			reply.Map, reply.Sessions = s.clusterMap(), s.liveSessions()
		}
		return nil
	})
}
