package keeper

import (
	"time"

	"github.com/pfs/pfs/internal/backup"
)

// An entry is a backup, with its log if it has one.
type entry struct {
	backup.Kept
	backupSize, logSize int64
}

func sizeOfAll(entries []entry) (size int64) {
	for _, e := range entries {
		size += e.backupSize + e.logSize
	}
	return size
}

const keptLatest = 3

// A rule keeps the last backup of each of the latest periods that have one. It counts
// periods and never asks the time, so a clock that jumps ahead expires nothing, and
// nor does a month for which the cluster was off.
type rule struct {
	periods int
	period  func(entry) int64
}

var rules = []rule{
	{24, every(time.Hour)},
	{7, every(24 * time.Hour)},
	{5, every(7 * 24 * time.Hour)},
	// The last backup before a restore has what that restore may have left out.
	{3, func(e entry) int64 { return int64(e.Head.RestoredIno) }},
}

// every numbers periods in UTC. Weeks begin on Monday.
func every(length time.Duration) func(entry) int64 {
	return func(e entry) int64 { return e.Time.Truncate(length).Unix() }
}

// retain splits backups, which come newest first, into those to keep and the rest.
// The kept ones fit in the budget, for which the oldest give way, but the newest always stays.
func retain(backups []entry, budget int64) (kept, expired []entry) {
	wanted := make([]bool, len(backups))
	for _, r := range rules {
		seen := map[int64]bool{}
		for i, e := range backups {
			if period := r.period(e); !seen[period] && len(seen) < r.periods {
				seen[period], wanted[i] = true, true
			}
		}
	}
	for i, e := range backups {
		if wanted[i] = wanted[i] || i < keptLatest; wanted[i] {
			budget -= e.backupSize + e.logSize
		}
		if i == 0 || wanted[i] && budget >= 0 {
			kept = append(kept, e)
		} else {
			expired = append(expired, e)
		}
	}
	return kept, expired
}
