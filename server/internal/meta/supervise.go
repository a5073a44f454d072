package meta

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// supervise ends silent sessions, and steers the groups.
func (s *Server) supervise(ctx context.Context) error {
	return s.run(ctx, 0, func(tx *txn) error {
		s.supervisedAt = tx.now
		tx.expireSessions()
		tx.evictStubborn()
		s.leaseShare = s.leases.Share(s.leaseBudget)
		tx.confirm()
		tx.steer()
		tx.advanceSequence()
		return nil
	})
}

// excuseStall stops the clocks of others for a time when this server stood still,
// and so could hear nobody.
func (s *Server) excuseStall(now time.Time) {
	gap := now.Sub(s.supervisedAt)
	if gap <= s.cluster.BeatHold()+tick {
		return
	}
	excuse := func(since time.Time) time.Time {
		if since.IsZero() {
			return since
		}
		return since.Add(min(gap, now.Sub(since)))
	}
	for _, session := range s.sessions {
		if session.heardAt = excuse(session.heardAt); !session.reclaimBy.IsZero() {
			session.reclaimBy = session.reclaimBy.Add(gap)
		}
		for ino, recall := range session.owes {
			session.owes[ino] = owed{recall.Recall, excuse(recall.since)}
		}
	}
	s.cluster.Excuse(excuse)
	s.supervisedAt = now
}

// watch takes the server's own tally, and logs the I/O servers that go down or come back.
func (s *Server) watch(context.Context) error {
	own := s.rpc.Stats().All.Tally()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tallies.note(own, time.Now())
	now := s.supervisedAt // which excuses the silence of a time when this server stood still
	for _, server := range s.cluster.Servers() {
		c, down := s.contacts.of(server.Id), !server.Awake(now) && !server.Joining()
		id, addr := zap.Uint32("id", server.Id), zap.String("addr", server.Addr)
		switch {
		case down && !c.down && server.Left():
			s.config.Log.Info("an I/O server has stopped", id, addr)
		case down && !c.down:
			s.config.Log.Warn("an I/O server is down", id, addr)
		case c.down && server.Up(now):
			s.config.Log.Info("an I/O server is up again", id, addr)
		default:
			continue
		}
		c.down = down
	}
	return nil
}

// evict ends a session whose client has not asked for that.
func (tx *txn) evict(s *session, message string, fields ...zap.Field) {
	tx.vitals.evictions.Add(1)
	tx.config.Log.Warn(message, append(fields,
		zap.Uint64("session", s.id), zap.ByteString("host", s.info.GetHost()), zap.ByteString("client", s.info.GetName()))...)
	tx.endSession(s)
}
