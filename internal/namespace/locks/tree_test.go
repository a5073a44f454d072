package locks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func (t *tree) depth() int {
	if t == nil {
		return 0
	}
	return 1 + max(t.left.depth(), t.right.depth())
}

func TestTreeAgainstAList(t *testing.T) {
	t.Logf("seed %d", *seed)
	random, holders := rand.New(rand.NewPCG(*seed, 2)), []*holding{{}, {}, {}}
	var root *tree
	var list []*span
	pick := func() (start, end uint64) {
		start = random.Uint64N(1000)
		return start, start + random.Uint64N(1<<random.IntN(10))
	}
	for step := range uint64(4000) {
		if at := random.IntN(1000); at < len(list) {
			root, list = root.remove(list[at]), slices.Delete(list, at, at+1)
		} else {
			s := &span{serial: step}
			s.start, s.end = pick()
			s.holder = holders[(s.start/300+uint64(random.IntN(20)/19))%3] // mostly in runs
			at, _ = slices.BinarySearchFunc(list, s, (*span).compare)
			root, list = root.insert(s), slices.Insert(list, at, s)
		}
		start, end := pick()
		except := holders[random.IntN(len(holders))]
		var got []*span
		root.visit(start, end, except, func(s *span) bool { got = append(got, s); return true })
		want := slices.DeleteFunc(slices.Clone(list), func(s *span) bool { return s.end < start || s.start > end || s.holder == except })
		if !slices.Equal(got, want) {
			t.Fatalf("step %d: found %d spans from %d to %d, want %d", step, len(got), start, end, len(want))
		}
	}
}

// lockMany takes every other byte, as a database does its records, and so leaves none to merge.
func lockMany(table *Table, n, owners uint64) {
	for i := range n {
		l := bytesOf(i%owners, write, 2*i, 2*i)
		if _, found := table.Conflict(1, l); !found {
			table.Set(1, l)
		}
	}
}

func TestRisingRangesMakeAShallowTree(t *testing.T) {
	var table Table
	lockMany(&table, 20_000, 1)
	if depth := table.files[fileKey{ino: 1}].writes.depth(); table.Count(0) != 20_000 || depth > 100 {
		t.Errorf("%d locks are in a tree of depth %d", table.Count(0), depth)
	}
}

func BenchmarkRangesOfOneFile(b *testing.B) {
	for _, owners := range []uint64{1, 600} {
		for _, n := range []uint64{600, 6000, 60_000} {
			b.Run(fmt.Sprintf("owners=%d/locks=%d", owners, n), func(b *testing.B) {
				for b.Loop() {
					var table Table
					lockMany(&table, n, owners)
					for i := range n {
						table.Set(1, bytesOf(i%owners, unlocked, 2*i, 2*i))
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/lock")
			})
		}
	}
}
