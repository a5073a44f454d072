package rangelock

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/pfs/pfs/internal/wire"
)

func at(off, n int64) []*wire.Run { return []*wire.Run{{Offset: off, Length: n, Count: 1}} }

func every(stride, off, n int64) []*wire.Run {
	return []*wire.Run{{Offset: off, Length: n, Stride: stride, Count: 100}}
}

// ask starts a request, and lets it get as far as it can.
func ask(ctx context.Context, table *Table, generation uint64, c Claim) chan *Lock {
	got := make(chan *Lock, 1)
	go func() {
		if lock, err := table.Take(ctx, &wire.Object{Ino: 1, Generation: generation}, c); err == nil {
			got <- lock
		}
	}()
	synctest.Wait()
	return got
}

func finish(request chan *Lock) {
	(<-request).Release()
	synctest.Wait()
}

func TestOnlyWhatConflictsWaits(t *testing.T) {
	for name, c := range map[string]struct {
		first, second Claim
		generation    uint64
		waits         bool
	}{
		"two reads":               {first: Read(at(0, 9)), second: Read(at(0, 9))},
		"neighbours":              {first: Write(at(0, 9)), second: Write(at(9, 9))},
		"a read elsewhere":        {first: Write(at(0, 9)), second: Read(at(9, 9))},
		"a stat":                  {first: Write(at(0, 9)), second: Read(nil)},
		"interleaved ranks":       {first: Write(every(64, 0, 16)), second: Write(every(64, 16, 48))},
		"a piece in a gap":        {first: Write(every(64, 0, 16)), second: Write(at(80, 48))},
		"one byte in common":      {first: Write(at(0, 9)), second: Read(at(8, 9)), waits: true},
		"ranks that overlap":      {first: Write(every(64, 0, 16)), second: Write(every(64, 16, 49)), waits: true},
		"a stat that makes a cut": {first: Write(at(0, 9)), second: Read(nil), generation: 1, waits: true},
		"a stat during a repair":  {first: WriteAll(), second: Read(nil), waits: true},
		"a digest during a write": {first: Write(at(0, 9)), second: ReadAll(), waits: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var table Table
			first, second := ask(t.Context(), &table, 0, c.first), ask(t.Context(), &table, c.generation, c.second)
			if waits := len(second) == 0; waits != c.waits {
				t.Errorf("%s: waits is %v", name, waits)
			}
			finish(first)
			finish(second)
			if busy := table.Busy(0); len(busy) > 0 {
				t.Errorf("%s: %v is still busy", name, busy)
			}
		})
	}
}

func TestReadsDoNotStarveAWriteThatMayGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		ctx, giveUp := context.WithCancel(t.Context())
		first := ask(t.Context(), &table, 0, Read(at(0, 9)))
		write := ask(ctx, &table, 0, Write(at(0, 9)))
		second := ask(t.Context(), &table, 0, Read(at(0, 9)))
		if len(write)+len(second) > 0 {
			t.Fatal("a request has overtaken one that it conflicts with")
		}
		giveUp()
		finish(second)
		finish(first)
		if len(write) > 0 || len(table.Busy(0)) > 0 {
			t.Fatal("the write that gave up has kept its place")
		}
	})
}

func TestLengthWaitsOnlyForGrowth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		write, stat := ask(t.Context(), &table, 0, Write(at(10, 10))), <-ask(t.Context(), &table, 0, Read(nil))
		ended, end := context.WithCancel(t.Context())
		end()
		if !stat.Overtook() || stat.AwaitGrowth(ended, 20) != nil || !errors.Is(stat.AwaitGrowth(ended, 19), context.Canceled) {
			t.Fatal("the stat does not wait for just the write that passes the length")
		}
		finish(write)
		if err := stat.AwaitGrowth(ended, 0); err != nil {
			t.Fatal(err)
		}
	})
}

func TestRunsWithAByteInCommonConflict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func() (Claim, map[int64]bool) {
		r := &wire.Run{Offset: 50 + random.Int64N(20), Length: random.Int64N(5), Stride: random.Int64N(25) - 12, Count: random.Int64N(5)}
		bytes := map[int64]bool{}
		for i := range r.Count * r.Length {
			bytes[r.Offset+i/r.Length*r.Stride+i%r.Length] = true
		}
		return Write([]*wire.Run{r}), bytes
	}
	for range 50_000 {
		a, ofA := pick()
		b, ofB := pick()
		for off := range ofA {
			if ofB[off] && !a.conflicts(&b) {
				t.Fatalf("%v and %v both have byte %d", a.runs, b.runs, off)
			}
		}
	}
}
