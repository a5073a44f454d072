package meter

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// sampleGap keeps a rate from being taken over a moment, when heartbeats come fast.
	sampleGap = 900 * time.Millisecond
	// sampleLife is how long a sample counts as current. Heartbeats come each second.
	sampleLife = 3 * time.Second
)

// Samples keeps the last two sets of counters that a sender reported, from which one
// request can work out its rates. It is not safe for concurrent use.
type Samples struct {
	earlier, latest *wire.Counters
	heardAt         time.Time
}

// Add takes a sender's counters, which may be nil.
func (s *Samples) Add(next *wire.Counters, now time.Time) {
	switch gap := time.Duration(next.GetClock() - s.latest.GetClock()); {
	case next == nil:
	case s.latest == nil || gap < 0 || next.Requests < s.latest.Requests: // the sender has restarted
		*s = Samples{nil, knownFields(next), now}
	case gap >= sampleGap:
		*s = Samples{s.latest, knownFields(next), now}
	}
}

// knownFields leaves out unknown fields, which may be large.
func knownFields(t *wire.Counters) *wire.Counters {
	return &wire.Counters{Clock: t.Clock, Requests: t.Requests, Spent: t.Spent, Read: t.Read, Written: t.Written}
}

// Current returns nil if the sender has not reported lately.
func (s *Samples) Current(now time.Time) *wire.Tallies {
	if now.Sub(s.heardAt) > sampleLife {
		return nil
	}
	return &wire.Tallies{Earlier: s.earlier, Latest: s.latest}
}
