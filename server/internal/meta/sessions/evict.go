package sessions

import (
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// These say how many session timeouts a user's session may take over a recall, and over its
// reclaim after a restart. A user must not be able to hold up others for good.
const (
	recallTimeouts  = 12
	reclaimTimeouts = 2
)

// Supervise evicts the clients that are silent or hold others up, and shares out the lease
// budget. It must be called several times a second.
func (t *Table) Supervise(tx *txn.Tx) {
	firstRelease := false
	for _, s := range t.sessions {
		if firstRelease = firstRelease || s.version == ""; tx.Now.Sub(s.heardAt) > t.timeout {
			t.evict(tx, s, "evicting a silent client")
		} else if s.uid != nil {
			t.superviseUser(tx, s)
		}
	}
	t.UnreportedReads.note(tx, firstRelease)
	if !t.InGrace() {
		t.locks.queue.Expire(tx.Now)
		t.superviseLogs(tx.Now)
	}
	t.leaseShare = t.leases.Share(t.LeaseBudget)
}

func (t *Table) superviseUser(tx *txn.Tx, s *session) {
	switch {
	case !s.reclaiming:
	case s.reclaimBy.IsZero():
		s.reclaimBy = tx.Now.Add(reclaimTimeouts * t.timeout)
	case tx.Now.After(s.reclaimBy):
		t.evict(tx, s, "evicting a user's client that does not reclaim", zap.Uint32("uid", *s.uid))
		return
	}
	for ino, recall := range s.owes {
		if tx.Now.Sub(recall.since) > recallTimeouts*t.timeout {
			t.evict(tx, s, "evicting a user's client that keeps a lease", zap.Uint32("uid", *s.uid), zap.Uint64("inode", ino))
			return
		}
	}
}

// evict ends a session whose client has not asked for that.
func (t *Table) evict(tx *txn.Tx, s *session, message string, fields ...zap.Field) {
	t.Evictions.Add(1)
	t.log.Warn(message, append(fields,
		zap.Uint64("session", s.id), zap.ByteString("host", s.info.GetHost()), zap.ByteString("client", s.info.GetName()))...)
	t.end(tx, s)
}

// EndRevoked ends the sessions whose last request came with a key that check refuses.
func (t *Table) EndRevoked(tx *txn.Tx, check func(*auth.User) error) {
	for _, s := range t.sessions {
		if check(s.user) != nil {
			t.end(tx, s)
		}
	}
}

// Excuse gives the sessions more time after this server has stood still for gap, and so could
// hear nobody. later moves a moment of the past forward.
func (t *Table) Excuse(gap time.Duration, later func(time.Time) time.Time) {
	for _, s := range t.sessions {
		if s.heardAt = later(s.heardAt); !s.reclaimBy.IsZero() {
			s.reclaimBy = s.reclaimBy.Add(gap)
		}
		for ino, recall := range s.owes {
			s.owes[ino] = pendingRecall{recall.Recall, later(recall.since)}
		}
	}
}
