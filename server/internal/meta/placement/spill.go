package placement

import (
	"slices"
	"time"

	"github.com/pfs/pfs/layout"
)

// spills reports whether a new file is better off in the pool that its layout spills to. own is nil if it takes no new files.
func (p picker) spills(own, spill *pool, wanted layout.Layout, now time.Time) bool {
	least := max(wanted.MinCopies, 1)
	copies := max(wanted.Copies, least)
	if len(spill.spread) < copies {
		return false
	} else if own == nil {
		return true
	}
	switch here, there := p.crowdingsIn(own, wanted, now), p.crowdingsIn(spill, wanted, now); {
	case len(here) < least: // it could not be written at all
		return len(there) >= least
	case len(there) < copies:
		return false
	case len(here) < copies: // a copy that comes late is better than ENOSPC
		return there[copies-1] < diskNearlyFull
	default:
		return there[copies-1] < here[copies-1]
	}
}

// crowdingsIn says how little room a new file would find on each server of a pool that is up, the roomiest first.
func (p picker) crowdingsIn(in *pool, wanted layout.Layout, now time.Time) (levels []crowding) {
	for _, s := range in.spread {
		if !p.down(s, now) {
			levels = append(levels, p.crowdingAt(s, wanted))
		}
	}
	slices.Sort(levels)
	return levels
}
