package store

import (
	"slices"
	"sort"
)

// span is the bytes from lo up to hi.
type span struct{ lo, hi int64 }

func (s span) empty() bool { return s.lo >= s.hi }

func (s span) len() int64 { return s.hi - s.lo }

func (s span) intersect(t span) span { return span{max(s.lo, t.lo), min(s.hi, t.hi)} }

// widen rounds s outwards to multiples of unit.
func (s span) widen(unit int64) span { return span{roundDown(s.lo, unit), roundUp(s.hi, unit)} }

func roundDown(n, unit int64) int64 { return n - n%unit }

func roundUp(n, unit int64) int64 { return roundDown(n+unit-1, unit) }

// spans is a set of bytes, as sorted spans that don't touch. Like append, the
// methods that return a changed set may reuse the old one's memory.
type spans []span

// after returns the index of the first span that ends after off.
func (set spans) after(off int64) int {
	return sort.Search(len(set), func(i int) bool { return set[i].hi > off })
}

func (set spans) overlaps(s span) bool {
	i := set.after(s.lo)
	return !s.empty() && i < len(set) && set[i].lo < s.hi
}

func (set spans) contains(s span) bool {
	i := set.after(s.lo)
	return i < len(set) && set[i].lo <= s.lo && s.hi <= set[i].hi
}

// within returns a new set of the bytes that are in s too.
func (set spans) within(s span) spans {
	var out spans
	for i := set.after(s.lo); !s.empty() && i < len(set) && set[i].lo < s.hi; i++ {
		out = append(out, set[i].intersect(s))
	}
	return out
}

func (set spans) add(s span) spans {
	if s.empty() {
		return set
	}
	i := set.after(s.lo - 1)
	j := i
	for ; j < len(set) && set[j].lo <= s.hi; j++ {
		s = span{min(s.lo, set[j].lo), max(s.hi, set[j].hi)}
	}
	return slices.Replace(set, i, j, s)
}

func (set spans) remove(s span) spans {
	if !set.overlaps(s) {
		return set
	}
	i := set.after(s.lo)
	j := i
	for j < len(set) && set[j].lo < s.hi {
		j++
	}
	rest := []span{{set[i].lo, s.lo}, {s.hi, set[j-1].hi}}
	return slices.Replace(set, i, j, slices.DeleteFunc(rest, span.empty)...)
}

// minus returns a new set of the bytes that are not in other.
func (set spans) minus(other spans) spans {
	set = slices.Clone(set)
	for _, s := range other {
		set = set.remove(s)
	}
	return set
}

// plus returns the bytes that are in either set, and changes neither. It may return set itself.
func (set spans) plus(other spans) spans {
	if len(other) > 0 {
		set = slices.Clone(set)
	}
	for _, s := range other {
		set = set.add(s)
	}
	return set
}

// shared returns a new set of the bytes that are in other too.
func (set spans) shared(other spans) spans { return set.minus(set.minus(other)) }

// coarsen fills the smallest gaps until at most n spans are left.
func (set spans) coarsen(n int) spans {
	for len(set) > n {
		gap := span{set[0].hi, set[1].lo}
		for i := 2; i < len(set); i++ {
			if next := (span{set[i-1].hi, set[i].lo}); next.len() < gap.len() {
				gap = next
			}
		}
		set = set.add(gap)
	}
	return set
}
