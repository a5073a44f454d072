package undelete

import (
	"maps"
	"slices"
	"time"
)

// burstPause is the longest pause within what counts as one removal of a tree. It outlasts a restart of
// the metadata server.
const burstPause = int64(time.Minute)

// Bursts collects times of removal. The server sees an rm -r only as many removals, so they are told from
// earlier ones by the pause before them. It keeps the first and last time in each span of burstPause.
type bursts map[int64]span

type span struct{ first, last int64 }

func (b bursts) add(removed int64) {
	s, known := b[removed/burstPause]
	if !known {
		s.first = removed
	}
	b[removed/burstPause] = span{min(s.first, removed), max(s.last, removed)}
}

// lastBegan returns the first time of the last burst, or 0 if there is none.
func (b bursts) lastBegan() (began int64) {
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(b))) {
		if began-b[key].last > burstPause {
			break
		}
		began = b[key].first
	}
	return began
}
