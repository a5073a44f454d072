package listing

import "slices"

// Smallest keeps the smallest distinct values that it is given, up to a limit.
type Smallest[T comparable] struct {
	Limit   int
	Compare func(a, b T) int
	values  []T
	// full means that the first limit values are sorted, so that larger ones can be refused.
	full bool
}

// Add offers a value.
func (s *Smallest[T]) Add(v T) {
	if s.full && s.Compare(v, s.values[s.Limit-1]) >= 0 {
		return
	}
	if s.values = append(s.values, v); len(s.values) >= 2*s.Limit {
		s.Sorted()
	}
}

// Sorted returns the values that are kept, in order.
func (s *Smallest[T]) Sorted() []T {
	slices.SortFunc(s.values, s.Compare)
	s.values = slices.Compact(s.values)
	s.values = s.values[:min(len(s.values), s.Limit)]
	s.full = s.Limit > 0 && len(s.values) == s.Limit
	return s.values
}
