package openfiles

import (
	"cmp"

	"github.com/pfs/pfs/internal/ledger"
)

// Record returns what the handles have yet to report, for a successor.
func (s *Set) Record() (records []*ledger.HandleFailures) {
	if s.failures == 0 {
		return nil
	}
	for h := range s.handles {
		if cmp.Or(h.broken, h.unreported, h.unsynced) != nil {
			records = append(records, &ledger.HandleFailures{
				Handle: h.ID, Broken: ledger.FailureOf(h.broken), Unreported: ledger.FailureOf(h.unreported), Unsynced: ledger.FailureOf(h.unsynced),
			})
		}
	}
	return records
}

// Inherit gives an open handle what it had yet to report in a predecessor. The record may be nil.
func (s *Set) Inherit(h *Handle, r *ledger.HandleFailures) {
	if r != nil {
		h.broken, h.unreported, h.unsynced = r.Broken.Err(), r.Unreported.Err(), r.Unsynced.Err()
		s.failures, s.lastFailure = s.failures+1, cmp.Or(h.broken, h.unsynced, h.unreported)
	}
}
