package meta

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// supervise ends silent sessions, and steers the groups.
func (s *Server) supervise(ctx context.Context) error {
	return s.run(ctx, 0, func(tx *txn) error {
		s.supervisedAt = tx.now
		tx.expireSessions()
		tx.evictStubborn()
		s.leaseShare = s.leases.Share(s.leaseBudget)
		tx.steer()
		return nil
	})
}

// excuseStall stops the clocks of others for a time when this server stood still,
// and so could hear nobody.
func (s *Server) excuseStall(now time.Time) {
	gap := now.Sub(s.supervisedAt)
	if gap <= s.cluster.beatHold()+tick {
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
	for _, server := range s.cluster.servers {
		server.heardAt = excuse(server.heardAt)
	}
	s.supervisedAt = now
}

// watch takes the server's own tally, and logs the I/O servers that go down or come back.
func (s *Server) watch(context.Context) error {
	own := s.rpc.Stats().All.Tally()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tallies.note(own, time.Now())
	now := s.supervisedAt // which excuses the silence of a time when this server stood still
	for id, server := range s.cluster.servers {
		joining := server.heardAt.IsZero()
		down := !s.cluster.awake(id, now) && !joining && server.record.Role != wire.ServerRole_SERVER_ROLE_REMOVED
		switch {
		case down && !server.down && server.left:
			s.config.Log.Info("an I/O server has stopped", zap.Uint32("id", id), zap.String("addr", server.record.Addr))
		case down && !server.down:
			s.config.Log.Warn("an I/O server is down", zap.Uint32("id", id), zap.String("addr", server.record.Addr))
		case server.down && s.cluster.up(id, now):
			s.config.Log.Info("an I/O server is up again", zap.Uint32("id", id), zap.String("addr", server.record.Addr))
		default:
			continue
		}
		server.down = down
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
