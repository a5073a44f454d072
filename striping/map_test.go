package striping_test

import (
	"testing"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

func resolve(t testing.TB, l layout.Layout, servers int) (layout.Layout, striping.Map) {
	t.Helper()
	l, err := l.Resolve(servers)
	if err != nil {
		t.Fatal(err)
	}
	m, err := striping.New(l)
	if err != nil {
		t.Fatal(err)
	}
	return l, m
}

// A place is where the model keeps a byte of the file.
type place struct {
	object    int
	off, rest int64
}

// deal is the model: it hands a file's bytes to its objects one at a time.
func deal(l layout.Layout, size int) []place {
	cycle := l.Strips
	switch l.Distribution {
	case layout.Basic:
		cycle = []layout.Strip{{Size: 1 << 20}}
	case layout.Simple, layout.TwoD:
		bands := make([][]layout.Strip, max(l.Bands, 1))
		for object := range l.StripeCount {
			band := min(object/(l.StripeCount/len(bands)), len(bands)-1)
			bands[band] = append(bands[band], layout.Strip{Object: object, Size: l.StripeSize})
		}
		for _, band := range bands {
			for range max(l.BandStripes, 1) {
				cycle = append(cycle, band...)
			}
		}
	}
	places := make([]place, 0, size)
	lengths := make([]int64, l.StripeCount)
	for i := 0; len(places) < size; i++ {
		unit := cycle[i%len(cycle)]
		for rest := unit.Size; rest > 0 && len(places) < size; rest-- {
			places = append(places, place{unit.Object, lengths[unit.Object], rest})
			lengths[unit.Object]++
		}
	}
	return places
}

func TestMapAgainstModel(t *testing.T) {
	r := gen.Rand(t)
	for turn := range 20 {
		l, m := resolve(t, gen.Layout(r, turn, 7), 7)
		lengths := make([]int64, m.Objects())
		for i, want := range deal(l, 200_000) {
			off := int64(i)
			if object, objectOff, rest := m.Locate(off); (place{object, objectOff, rest}) != want || rest > m.Unit() {
				t.Fatalf("%v: Locate(%d) = %d, %d, %d; want %v", l, off, object, objectOff, rest, want)
			}
			if object := r.IntN(m.Objects()); m.ObjectSize(object, off) != lengths[object] {
				t.Fatalf("%v: ObjectSize(%d, %d) = %d, want %d", l, object, off, m.ObjectSize(object, off), lengths[object])
			}
			lengths[want.object]++
			if got := m.FileSize(want.object, want.off+1); got != off+1 {
				t.Fatalf("%v: FileSize(%d, %d) = %d, want %d", l, want.object, want.off+1, got, off+1)
			}
		}
		if got := m.FileSize(m.Objects()-1, 0); got != 0 {
			t.Fatalf("%v: an empty object gives a file of %d", l, got)
		}
	}
}

func TestLargestLayoutsDoNotOverflow(t *testing.T) {
	r := gen.Rand(t)
	strips := make([]layout.Strip, 1024)
	for i := range strips {
		strips[i] = layout.Strip{Object: i % 256, Size: 1 << 50}
	}
	for _, l := range []layout.Layout{
		{Distribution: layout.Basic},
		{StripeSize: 1 << 30, StripeCount: 256},
		{StripeSize: 1 << 30, StripeCount: 256, Bands: 7, BandStripes: 1 << 20},
		{Strips: strips},
	} {
		_, m := resolve(t, l, 256)
		for range 50 {
			off := r.Int64()
			object, objectOff, _ := m.Locate(off)
			var sum int64
			for i := range m.Objects() {
				sum += m.ObjectSize(i, off)
			}
			if sum != off || m.ObjectSize(object, off) != objectOff || m.FileSize(object, objectOff+1) != off+1 {
				t.Fatalf("%v: the conversions disagree at %d", l.Distribution, off)
			}
		}
	}
}

func TestNewRefusesUnresolvedLayouts(t *testing.T) {
	for _, l := range []layout.Layout{
		{},
		{Distribution: layout.Simple, StripeCount: 2},
		{Distribution: layout.Simple, StripeSize: 4096},
		{Distribution: layout.Simple, StripeSize: 4096, StripeCount: -1},
		{Distribution: layout.TwoD, StripeSize: 4096, StripeCount: 2},
		{Distribution: layout.Variable, StripeCount: 2},
		{Distribution: layout.Variable, Strips: []layout.Strip{{Size: 1}}},
	} {
		if _, err := striping.New(l); err == nil {
			t.Errorf("New(%v) succeeded", l)
		}
	}
}
