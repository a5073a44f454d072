package meter

import (
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func TestCount(t *testing.T) {
	var a, b Meter
	a.Count(Now()-Time(11*time.Second), wire.Code(syscall.ENOENT))
	a.Move(3, 0)
	b.Count(Now()-Time(time.Hour), wire.Code(syscall.EIO))
	b.Move(4, 5)
	got := Sum(&a, &b)
	if spent := time.Duration(got.Spent); spent < time.Hour+11*time.Second || spent > 2*time.Hour {
		t.Errorf("spent %v", spent)
	}
	want := Reading{Calls: 2, Faults: 1, Read: 7, Written: 5, Spent: got.Spent}
	want.Buckets[len(Bounds)-1], want.Buckets[len(Bounds)] = 1, 1
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func call(m *Meter) {
	m.Count(Now(), 0)
	m.Move(4096, 0)
}

func TestCountingAllocatesNothing(t *testing.T) {
	m := new(Meter)
	if n := testing.AllocsPerRun(100, func() { call(m) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCall(b *testing.B) {
	m := new(Meter)
	for b.Loop() {
		call(m)
	}
}
