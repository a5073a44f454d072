package top

import (
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// counters returns those of requests that each read 10 bytes, wrote 20 and took half a second.
func counters(second int64, requests uint64) *wire.Counters {
	return &wire.Counters{Clock: second * int64(time.Second), Requests: requests, Read: 10 * requests, Written: 20 * requests, Spent: requests * uint64(time.Second/2)}
}

func TestRatesCoverTheTimeSinceTheLastSample(t *testing.T) {
	var h history
	for _, step := range []struct {
		name            string
		earlier, latest *wire.Counters
		operations      float64 // or -1 for no rates
	}{
		{"the first sample", counters(8, 100), counters(10, 140), 20},
		{"no news", counters(8, 100), counters(10, 140), 20},
		{"a burst between samples", counters(19, 1140), counters(20, 1140), 100},
		{"idle", counters(20, 1140), counters(21, 1140), 0},
		{"a restart between samples", counters(30, 4), counters(31, 7), 3},
		{"down", nil, nil, -1},
		{"just started", nil, counters(1, 0), -1},
	} {
		samples := &wire.Tallies{Earlier: step.earlier, Latest: step.latest}
		s := h.next(&wire.ActivityReply{Servers: []*wire.ServerActivity{{Id: 1, Tallies: samples}, {Id: 2, Tallies: samples}}})
		want := func(servers float64) rates {
			n := max(step.operations, 0) * servers
			return rates{Read: 10 * n, Written: 20 * n, Operations: n, Latency: min(n, 0.5)}
		}
		if got := s.Servers[0].rates; (got == nil) != (step.operations < 0) || got.orZero() != want(1) || s.total() != want(2) {
			t.Errorf("%s: got %+v and a total of %+v, want %+v", step.name, got, s.total(), want(1))
		}
	}
}
