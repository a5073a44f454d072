package load

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// MaxRows bounds a report. It is the sum of the rows of all tiers.
const MaxRows = 64

// tiers go from the most detail to the least. Each keeps its busiest rows, and leaves the
// rest to be merged in the next. So a user with many small processes still stands out.
var tiers = []struct {
	rows  int
	merge func(owner) owner
}{
	{32, func(o owner) owner { return o }},
	{16, func(o owner) owner { return owner{uid: o.uid, job: o.job} }},
	{15, func(o owner) owner { return owner{uid: o.uid} }},
	{1, func(owner) owner { return owner{uid: NoUser} }},
}

// Weight puts data and requests on one scale, so that a storm of small requests ranks with a
// stream of large ones. A request counts for as much as 64 KiB.
func Weight(bytes, requests float64) float64 { return bytes + requests*(64<<10) }

func (c *counts) weight() float64 { return Weight(float64(c.read+c.written), float64(c.requests)) }

// fold returns at most MaxRows rows, whose sums are those of all the accounts.
func fold(left map[owner]*counts) (rows []*wire.LoadRow) {
	for _, tier := range tiers {
		merged := map[owner]*counts{}
		for o, c := range left {
			if o = tier.merge(o); merged[o] == nil {
				merged[o] = c
			} else {
				merged[o].add(*c)
			}
		}
		busiest := slices.SortedFunc(maps.Keys(merged), func(a, b owner) int { return cmp.Compare(merged[b].weight(), merged[a].weight()) })
		for _, o := range busiest[:min(len(busiest), tier.rows)] {
			rows = append(rows, rowOf(o, merged[o]))
			delete(merged, o)
		}
		left = merged
	}
	return rows
}

func rowOf(o owner, c *counts) *wire.LoadRow {
	row := &wire.LoadRow{Job: o.job, Pid: o.PID, Name: []byte(o.Name), Requests: c.requests, Spent: c.spent, Read: c.read, Written: c.written}
	if o.uid != NoUser {
		row.Uid = new(o.uid)
	}
	return row
}
