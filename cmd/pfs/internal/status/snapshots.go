package status

import (
	"fmt"

	"github.com/pfs/pfs/internal/wire"
)

type snapshots struct {
	Count    uint64 `json:"count"`
	Deleting uint64 `json:"deleting"`
	Overdue  uint64 `json:"overdue_schedules"`
}

// snapshotsOf returns nil if the metadata server is too old to have snapshots.
func snapshotsOf(t *wire.SnapshotTotals) *snapshots {
	if t == nil {
		return nil
	}
	return &snapshots{t.Count, t.Deleting, t.Overdue}
}

func (s *snapshots) String() string {
	if s.Deleting > 0 {
		return fmt.Sprintf("%d, and %d deleted whose space is being freed", s.Count, s.Deleting)
	}
	return fmt.Sprint(s.Count)
}
