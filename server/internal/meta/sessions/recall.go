package sessions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// maxRecalls bounds the recalls of one reply.
	maxRecalls = 1024
	// maxPollHold is well below the time after which a client gives up on a poll.
	maxPollHold = time.Second
)

// A pendingRecall is one that a user's session has not obeyed yet.
type pendingRecall struct {
	*wire.Recall
	since time.Time
}

// sendRecall queues a recall for the holder's poll, which it wakes.
func (t *Table) sendRecall(id uint64, r *wire.Recall) {
	t.Recalls.Add(1)
	holder := t.sessions[id]
	holder.recalls = append(holder.recalls, r)
	if holder.uid != nil {
		holder.owes[r.Ino] = pendingRecall{r, cmp.Or(holder.owes[r.Ino].since, time.Now())}
	}
	holder.news.Fire()
}

// Poll is a client's heartbeat. It returns when there are recalls or access times for it, or after a while.
func (t *Table) Poll(ctx context.Context, req *wire.PollRequest) (*wire.PollReply, error) {
	reply, waited := &wire.PollReply{}, false
	return reply, t.db.Run(ctx, func(tx *txn.Tx) error {
		s, err := t.find(tx, req.Session)
		if err := cmp.Or(err, t.cluster.CheckNotBehind()); err != nil {
			return err
		}
		if s.heardAt = tx.Now; !waited {
			s.activity.Add(req.Tally, tx.Now)
			s.load.Set(req.Load, s.uid, tx.Now)
			s.reach = newReachReport(req.Unreachable, tx.Now)
		}
		if s.reclaiming {
			reply.Reclaim = t.firstSeq()
			return nil
		}
		s.recalls = slices.DeleteFunc(s.recalls, func(r *wire.Recall) bool { return r.Seq <= req.Received })
		if fresh := s.atimes.fill(req, reply, tx.Now); !fresh && len(s.recalls) == 0 && !waited {
			waited = true
			return txn.RetryAfter(s.news.Wait(), min(t.timeout/10, maxPollHold))
		}
		reply.LeaseShare, reply.CutOff = uint32(t.leaseShare), s.reach.cutOff(t.cluster, tx.Now)
		reply.Recalls = slices.Clone(s.recalls[:min(len(s.recalls), maxRecalls)])
		return nil
	})
}

// noteRelease keeps account of a user's session, which now has that much left of a lease.
func (s *session) noteRelease(kept *wire.Held, left wire.Lease) {
	recall, gone := s.owes[kept.Ino], left == wire.Lease_LEASE_NONE
	if gone || kept.Seq >= recall.GetSeq() && left.Within(recall.GetKeep()) == left {
		delete(s.owes, kept.Ino)
	}
}
