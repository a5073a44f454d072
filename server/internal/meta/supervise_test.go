package meta

import (
	"testing"
	"time"
)

// A stall is noticed by whichever operation comes first, from the moment of the start.
func TestOwnStallMakesNobodySilent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startMeta()
	s.mu.Lock()
	if s.supervisedAt.IsZero() {
		t.Error("a stall before the first tick would go unnoticed")
	}
	s.mu.Unlock()

	s.addIO("host")
	s.dial()
	s.mu.Lock()
	before := time.Now().Add(-time.Hour)
	s.supervisedAt = before
	for _, session := range s.sessions {
		session.heardAt, session.reclaimBy, session.owes = before, before.Add(time.Minute), map[uint64]owed{1: {since: before}}
	}
	s.cluster.Excuse(func(time.Time) time.Time { return before })
	s.mu.Unlock()
	s.ok(s.run(t.Context(), 0, func(tx *txn) error {
		tx.expireSessions()
		if tx.evictStubborn(); len(tx.sessions) != 1 || tx.cluster.Server(1).Gone(tx.now) {
			t.Errorf("%d sessions are left, and the I/O server is gone: %v", len(tx.sessions), tx.cluster.Server(1).Gone(tx.now))
		}
		for _, session := range tx.sessions {
			if session.owes = nil; session.reclaimBy.Before(tx.now) {
				t.Error("the stall used up the time to reclaim")
			}
		}
		return nil
	}))
}
