package meta

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/locks"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxRecalls bounds the recalls of one reply.
	maxRecalls = 1024
	// maxPollHold is well below the time after which a client gives up on a poll.
	maxPollHold = time.Second
)

func (s *Server) sendRecall(id uint64, r *wire.Recall) {
	s.vitals.recalls.Add(1)
	holder := s.sessions[id]
	holder.recalls = append(holder.recalls, r)
	if holder.uid != nil {
		holder.owes[r.Ino] = owed{r, cmp.Or(holder.owes[r.Ino].since, time.Now())}
	}
	holder.news.fire()
}

func (s *Server) poll(ctx context.Context, req *wire.PollRequest) (*wire.PollReply, error) {
	reply, waited := &wire.PollReply{}, false
	return reply, s.run(ctx, req.Session, func(tx *txn) error {
		caller, err := s.session(req.Session)
		if err != nil {
			return err
		}
		if err := tx.checkNotBehind(); err != nil {
			return err
		}
		caller.heardAt = tx.now
		if !waited {
			caller.tallies.note(req.Tally, tx.now)
		}
		if caller.reclaiming {
			reply.Reclaim = s.firstSeq()
			return nil
		}
		caller.recalls = slices.DeleteFunc(caller.recalls, func(r *wire.Recall) bool { return r.Seq <= req.Received })
		if len(caller.recalls) > 0 || waited {
			reply.LeaseShare = uint32(s.leaseShare)
			reply.Recalls = slices.Clone(caller.recalls[:min(len(caller.recalls), maxRecalls)])
			return nil
		}
		news := caller.news.wait()
		waited = true
		tx.unlocked = func(ctx context.Context) error { return sleep(ctx, news, min(s.config.SessionTimeout/10, maxPollHold)) }
		return errAgain
	})
}

// reclaim takes a session's word for what it held before a restart.
func (s *Server) reclaim(ctx context.Context, req *wire.ReclaimRequest) (*wire.Empty, error) {
	return &wire.Empty{}, s.run(ctx, req.Session, func(tx *txn) error {
		caller, err := s.session(req.Session)
		if err != nil || !caller.reclaiming || req.Reclaim != s.firstSeq() {
			return err
		}
		caller.heardAt = tx.now
		if tx.user != nil && !tx.mayReclaim(caller, req) {
			tx.endSession(caller)
			return wire.Failf(wire.CodeSessionLost, "session %d reclaims what it never had", caller.id)
		}
		for _, held := range req.Leases {
			s.leases.Restore(held.Ino, caller.id, held.Lease, true, held.Seq)
		}
		for _, l := range req.Locks {
			s.locks.Set(l.Ino, locks.FromWire(caller.id, l))
		}
		if req.Last {
			s.endReclaim(caller)
		}
		return nil
	})
}

func (s *Server) endReclaim(done *session) {
	if !done.reclaiming {
		return
	}
	done.reclaiming = false
	if s.reclaiming--; s.reclaiming == 0 {
		close(s.reclaimed)
	}
}
