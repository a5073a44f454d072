package readahead

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/engine/extent"
)

func TestStreamsFetchWhatIsReadAndLittleElse(t *testing.T) {
	const reads, size, window = 1000, 1 << 40, 16 << 20
	records := func(length, stride int64) func(int64) extent.Span {
		return func(i int64) extent.Span { return extent.Between(length+i*stride, 2*length+i*stride) }
	}
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		read func(i int64) extent.Span
		// The share of reads that were fetched ahead, and bytes fetched for each that is read.
		minHits, maxFetched float64
	}{
		"in order":      {records(128<<10, 128<<10), 0.99, 1.15},
		"tiny records":  {records(8, 1<<20), 0.99, 2},
		"large records": {records(1<<20, 1<<30), 0.99, 1.01},
		"records in whole pages": {func(i int64) extent.Span {
			s := records(47008, 4*47008)(i)
			return extent.Between(s.Start/pageSize*pageSize, (s.End+pageSize-1)/pageSize*pageSize)
		}, 0.99, 1.4},
		"three streams": {func(i int64) extent.Span {
			start := i%3<<32 + i/3<<20
			return extent.Between(start, start+1<<20)
		}, 0.99, 1.05},
		"at random": {func(int64) extent.Span {
			start := random.Int64N(1<<22) * pageSize
			return extent.Between(start, start+pageSize)
		}, 0, 0},
	} {
		var ss Streams
		var ahead []extent.Span
		var hits, wanted, fetched float64
		for i := range int64(reads) {
			read := c.read(i)
			if slices.ContainsFunc(ahead, func(s extent.Span) bool { return s.Start <= read.Start && read.End <= s.End }) {
				hits++
			}
			wanted += float64(read.Len())
			s, _ := ss.follow(read)
			s.plan(window, size, func(parts []extent.Span) bool {
				for _, part := range parts {
					ahead, fetched = append(ahead, part), fetched+float64(part.Len())
				}
				return true
			})
		}
		if hits/reads < c.minHits || fetched/wanted > c.maxFetched {
			t.Errorf("%s: %v of %d reads were fetched ahead, at %.2f times their bytes", name, hits, reads, fetched/wanted)
		}
	}
}
