package main

import (
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// tally is of requests that each read 10 bytes, wrote 20 and took half a second.
func tally(second int64, requests uint64) *wire.Tally {
	return &wire.Tally{Clock: second * int64(time.Second), Requests: requests, Read: 10 * requests, Written: 20 * requests, Spent: requests * uint64(time.Second/2)}
}

func TestRatesCoverTheTimeSinceTheLastSample(t *testing.T) {
	var h history
	for _, step := range []struct {
		name            string
		earlier, latest *wire.Tally
		operations      float64 // or -1 for no rates
	}{
		{"the first sample", tally(8, 100), tally(10, 140), 20},
		{"no news", tally(8, 100), tally(10, 140), 20},
		{"a burst between samples", tally(19, 1140), tally(20, 1140), 100},
		{"idle", tally(20, 1140), tally(21, 1140), 0},
		{"a restart between samples", tally(30, 4), tally(31, 7), 3},
		{"down", nil, nil, -1},
		{"just started", nil, tally(1, 0), -1},
	} {
		tallies := &wire.Tallies{Earlier: step.earlier, Latest: step.latest}
		s := h.next(&wire.ActivityReply{Servers: []*wire.ServerActivity{{Id: 1, Tallies: tallies}, {Id: 2, Tallies: tallies}}})
		want := func(servers float64) rates {
			n := max(step.operations, 0) * servers
			return rates{Read: 10 * n, Written: 20 * n, Operations: n, Latency: min(n, 0.5)}
		}
		if got := s.Servers[0].rates; (got == nil) != (step.operations < 0) || got.orZero() != want(1) || s.total() != want(2) {
			t.Errorf("%s: got %+v and a total of %+v, want %+v", step.name, got, s.total(), want(1))
		}
	}
}
