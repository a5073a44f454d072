package collective

import (
	"math"
	"slices"

	"github.com/pfs/pfs/layout"
)

// domains deals a file's stripe units out to the aggregators in turn. There is an
// aggregator for each object, if there are that many ranks. Under the simple
// distribution each then talks to one server.
type domains struct {
	ranks, aggregators int
	ends               []int64 // of the stripe units, until their sizes repeat
}

// stripeUnits returns the sizes of a file's stripe units, until they repeat.
func stripeUnits(l layout.Layout) []int64 {
	switch l.Distribution {
	case layout.Basic:
		return []int64{1 << 20} // it has no stripes, and one aggregator
	case layout.Variable:
		sizes := make([]int64, len(l.Strips))
		for i, s := range l.Strips {
			sizes[i] = s.Size
		}
		return sizes
	}
	return []int64{l.StripeSize}
}

func newDomains(ranks, objects int, units []int64) domains {
	d := domains{ranks: ranks, aggregators: min(ranks, objects)}
	var end int64
	for _, size := range units {
		end += size
		d.ends = append(d.ends, end)
	}
	return d
}

// rank returns the rank of an aggregator. They are spread over the ranks, because
// neighbours tend to share a machine.
func (d domains) rank(aggregator int) int { return aggregator * d.ranks / d.aggregators }

// locate returns the stripe unit that holds the byte at off, and its aggregator.
func (d domains) locate(off int64) (unit extent, aggregator int) {
	period := d.ends[len(d.ends)-1]
	cycle, within := off/period, off%period
	i, _ := slices.BinarySearch(d.ends, within+1)
	unit = extent{off - within, off + min(d.ends[i]-within, math.MaxInt64-off)}
	if i > 0 {
		unit.start += d.ends[i-1]
	}
	return unit, int((cycle*int64(len(d.ends)) + int64(i)) % int64(d.aggregators))
}

// align moves the end of a range back to the start of its stripe unit, unless that
// would leave nothing.
func (d domains) align(e extent) extent {
	if unit, _ := d.locate(e.end); unit.start > e.start {
		e.end = unit.start
	}
	return e
}
