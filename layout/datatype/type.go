package datatype

// MaxDepth is how deep types may nest. Each constructor adds one level, and
// [Subarray] one for each dimension.
const MaxDepth = 64

// A Type is a pattern of bytes. It is immutable, cheap to copy and safe for
// concurrent use.
//
// The zero Type stands for no type: its size and bounds are 0, and whatever can
// return an error refuses it.
type Type struct{ s *shape }

// The basic types, as wide as the Go types of the same names.
var (
	Byte       = basic(1, 1)
	Int8       = basic(1, 1)
	Int16      = basic(2, 2)
	Int32      = basic(4, 4)
	Int64      = basic(8, 8)
	Uint16     = basic(2, 2)
	Uint32     = basic(4, 4)
	Uint64     = basic(8, 8)
	Float32    = basic(4, 4)
	Float64    = basic(8, 8)
	Complex64  = basic(8, 4)
	Complex128 = basic(16, 8)
)

func basic(size, align int64) Type {
	return Type{&shape{data: part{count: 1, size: size}, ub: size, kind: natural, align: align}}
}

func (t Type) shape() shape {
	if t.s == nil {
		return shape{}
	}
	return *t.s
}

// IsZero reports whether t is the zero Type. A type built with no data is not.
func (t Type) IsZero() bool { return t.s == nil }

// Size returns the number of data bytes in one copy of t.
func (t Type) Size() int64 { return t.shape().data.total() }

// Extent returns the distance from one copy of t to the next: ub - lb.
func (t Type) Extent() int64 { return t.shape().extent() }

// Bounds returns the lower and upper bound of t. They set its extent, and need
// not enclose its data: see [Type.TrueBounds].
func (t Type) Bounds() (lb, ub int64) {
	s := t.shape()
	return s.lb, s.ub
}

// TrueBounds returns the smallest range [lo, hi) that holds the data of one copy
// of t, or 0, 0 if it has none.
func (t Type) TrueBounds() (lo, hi int64) { return t.shape().data.bounds() }

// Rising reports whether each byte of t, tiled without end, lies after the one
// before it: no block goes back or overlaps, within a copy or between copies.
func (t Type) Rising() bool {
	s := t.shape()
	lo, hi := s.data.bounds()
	return s.data.rising() && hi-lo <= s.extent()
}
