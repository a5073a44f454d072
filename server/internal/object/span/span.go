// Package span has ranges of an object's bytes, and sets of them. It does no I/O.
package span

import "github.com/pfs/pfs/internal/wire"

// A Span is the bytes from Lo up to Hi.
type Span struct{ Lo, Hi int64 }

// Of returns the bytes from lo up to hi.
func Of(lo, hi int64) Span { return Span{lo, hi} }

// All returns every byte that an object can have.
func All() Span { return Span{0, wire.MaxFileSize} }

// Empty reports whether s has no bytes.
func (s Span) Empty() bool { return s.Lo >= s.Hi }

// Len returns the number of bytes, which is negative if Hi is below Lo.
func (s Span) Len() int64 { return s.Hi - s.Lo }

// Intersect returns the bytes that are in both spans.
func (s Span) Intersect(t Span) Span { return Of(max(s.Lo, t.Lo), min(s.Hi, t.Hi)) }

// Widen rounds s outwards to multiples of unit.
func (s Span) Widen(unit int64) Span { return Of(RoundDown(s.Lo, unit), RoundUp(s.Hi, unit)) }

// RoundDown returns the multiple of unit at or below n.
func RoundDown(n, unit int64) int64 { return n - n%unit }

// RoundUp returns the multiple of unit at or above n.
func RoundUp(n, unit int64) int64 { return RoundDown(n+unit-1, unit) }
