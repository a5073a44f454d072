package span

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func TestSetsAgreeWithBitmaps(t *testing.T) {
	const size = 40
	random := rand.New(rand.NewPCG(1, 1))
	bits := func(set ...Span) (b uint64) {
		for _, s := range set {
			for i := s.Lo; i < s.Hi; i++ {
				b |= 1 << i
			}
		}
		return b
	}
	anySpan := func() Span {
		lo := random.Int64N(size)
		return Of(lo, lo+1+random.Int64N(6))
	}
	anySet := func() (set Set) {
		for range random.IntN(6) {
			set = set.Add(anySpan())
		}
		return set
	}
	for range 2000 {
		a, b, s := anySet(), anySet(), anySpan()
		x, y, z := bits(a...), bits(b...), bits(s)
		for name, c := range map[string]struct {
			got  Set
			want uint64
		}{
			"plus": {a.Plus(b), x | y}, "minus": {a.Minus(b), x &^ y}, "shared": {a.Shared(b), x & y},
			"within": {a.Within(s), x & z}, "over the wire": {FromWire(a.Wire()), x},
		} {
			if bits(c.got...) != c.want {
				t.Fatalf("%s of %v, %v and %v is %v", name, a, b, s, c.got)
			}
			for i := 1; i < len(c.got); i++ {
				if c.got[i-1].Hi >= c.got[i].Lo {
					t.Fatalf("%s gives spans that touch: %v", name, c.got)
				}
			}
		}
		if a.Overlaps(s) != (x&z != 0) || a.Contains(s) != (x&z == z) {
			t.Fatalf("%v is compared wrongly with %v", a, s)
		}
		if coarse := a.Coarsen(2); len(coarse) > 2 || bits(coarse...)&x != x {
			t.Fatalf("%b is coarsened to %v", x, coarse)
		}
	}
}

func TestRunsThatGoBackwards(t *testing.T) {
	runs := []*wire.Run{{Offset: 20, Length: 2, Stride: -10, Count: 2}, {Offset: 99, Count: 1}}
	if got := slices.Collect(Pieces(runs)); !slices.Equal(got, []Span{{20, 22}, {10, 12}, {99, 99}}) || Extent(runs[0]) != Of(10, 22) || Reach(runs) != 22 {
		t.Errorf("the pieces are %v, and reach to %d", got, Reach(runs))
	}
}
