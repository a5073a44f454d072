package meta

import (
	"testing"
	"time"

	"github.com/pfs/pfs/server/internal/meta/files"
)

// A stall is noticed by whichever operation comes first, from the moment of the start.
func TestOwnStallMakesNobodySilent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startMeta()
	s.db.Locked(func() {
		if s.supervisor.lastRun.IsZero() {
			t.Error("a stall before the first tick would go unnoticed")
		}
	})
	s.addIO("host")
	s.dial()
	table := s.ns().files.Sessions
	s.db.Locked(func() {
		before := time.Now().Add(-time.Hour)
		s.supervisor.lastRun = before
		table.Excuse(0, func(time.Time) time.Time { return before })
		s.cluster.Excuse(func(time.Time) time.Time { return before })
	})
	s.edit(func(tx *files.Tx) error {
		table.Supervise(tx.Tx)
		if gone := s.cluster.View().Server(1).Gone(tx.Now); table.Count() != 1 || gone {
			t.Errorf("%d sessions are left, and the I/O server is gone: %v", table.Count(), gone)
		}
		return nil
	})
}
