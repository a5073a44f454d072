package extent

import (
	"slices"
	"testing"
)

func TestSpansThatOnlyTouchDoNotOverlap(t *testing.T) {
	s := Between(10, 20)
	for other, want := range map[Span]bool{{0, 10}: false, {20, 30}: false, {19, 21}: true, {12, 13}: true, {}: false, Everything: true} {
		if s.Overlaps(other) != want || other.Overlaps(s) != want {
			t.Errorf("%v and %v: want %v", s, other, want)
		}
	}
	if got := s.Union(Span{40, 50}); got != (Span{10, 50}) || got.Len() != 40 {
		t.Errorf("the union is %v", got)
	}
}

func TestContiguousIsOneSegment(t *testing.T) {
	l := Contiguous([]byte("abc"), 7)
	if got := slices.Collect(l.Segments); len(got) != 1 || got[0].Offset != 7 || string(got[0].Buf) != "abc" || l.Span() != (Span{7, 10}) {
		t.Errorf("got %v in %v", got, l.Span())
	}
}
