package span

import (
	"slices"
	"sort"

	"github.com/pfs/pfs/internal/wire"
)

// A Set is some bytes, as sorted spans that don't touch. Like append, the
// methods that return a changed set may reuse the old one's memory.
type Set []Span

// After returns the index of the first span that ends after off.
func (set Set) After(off int64) int {
	return sort.Search(len(set), func(i int) bool { return set[i].Hi > off })
}

// Overlaps reports whether any byte of s is in the set.
func (set Set) Overlaps(s Span) bool {
	i := set.After(s.Lo)
	return !s.Empty() && i < len(set) && set[i].Lo < s.Hi
}

// Contains reports whether every byte of s is in the set.
func (set Set) Contains(s Span) bool {
	i := set.After(s.Lo)
	return i < len(set) && set[i].Lo <= s.Lo && s.Hi <= set[i].Hi
}

// Within returns a new set of the bytes that are in s too.
func (set Set) Within(s Span) Set {
	var out Set
	for i := set.After(s.Lo); !s.Empty() && i < len(set) && set[i].Lo < s.Hi; i++ {
		out = append(out, set[i].Intersect(s))
	}
	return out
}

// Add returns the set with s.
func (set Set) Add(s Span) Set {
	if s.Empty() {
		return set
	}
	i := set.After(s.Lo - 1)
	j := i
	for ; j < len(set) && set[j].Lo <= s.Hi; j++ {
		s = Of(min(s.Lo, set[j].Lo), max(s.Hi, set[j].Hi))
	}
	return slices.Replace(set, i, j, s)
}

// Remove returns the set without s.
func (set Set) Remove(s Span) Set {
	if !set.Overlaps(s) {
		return set
	}
	i := set.After(s.Lo)
	j := i
	for j < len(set) && set[j].Lo < s.Hi {
		j++
	}
	rest := []Span{Of(set[i].Lo, s.Lo), Of(s.Hi, set[j-1].Hi)}
	return slices.Replace(set, i, j, slices.DeleteFunc(rest, Span.Empty)...)
}

// Minus returns a new set of the bytes that are not in other.
func (set Set) Minus(other Set) Set {
	set = slices.Clone(set)
	for _, s := range other {
		set = set.Remove(s)
	}
	return set
}

// Plus returns the bytes that are in either set, and changes neither. It may return set itself.
func (set Set) Plus(other Set) Set {
	if len(other) > 0 {
		set = slices.Clone(set)
	}
	for _, s := range other {
		set = set.Add(s)
	}
	return set
}

// Shared returns a new set of the bytes that are in other too.
func (set Set) Shared(other Set) Set { return set.Minus(set.Minus(other)) }

// Coarsen fills the smallest gaps until at most n spans are left.
func (set Set) Coarsen(n int) Set {
	for len(set) > n {
		gap := Of(set[0].Hi, set[1].Lo)
		for i := 2; i < len(set); i++ {
			if next := Of(set[i-1].Hi, set[i].Lo); next.Len() < gap.Len() {
				gap = next
			}
		}
		set = set.Add(gap)
	}
	return set
}

// FromWire returns the bytes that are in any of the lists.
func FromWire(lists ...[]*wire.Span) (set Set) {
	for _, s := range slices.Concat(lists...) {
		set = set.Add(Of(s.Start, s.End))
	}
	return set
}

// Wire returns the set as messages.
func (set Set) Wire() (list []*wire.Span) {
	for _, s := range set {
		list = append(list, &wire.Span{Start: s.Lo, End: s.Hi})
	}
	return list
}
