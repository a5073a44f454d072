package client_test

import (
	"math/rand/v2"
	"slices"

	"github.com/pfs/pfs/layout/datatype"
)

// A shape is a datatype with the displacement of each of its bytes written out.
// The displacements come from the definitions of the constructors, not from a
// walk of the type.
type shape struct {
	datatype.Type
	bytes []int64
}

// at returns the displacement of data byte i of the tiled shape.
func (s shape) at(i int64) int64 {
	size := int64(len(s.bytes))
	return i/size*s.Extent() + s.bytes[i%size]
}

// add appends count copies of elem at a displacement.
func (s *shape) add(disp int64, count int, elem shape) {
	for i := range int64(count * len(elem.bytes)) {
		s.bytes = append(s.bytes, disp+elem.at(i))
	}
}

func plainShape(t datatype.Type) shape {
	s := shape{Type: t}
	for i := range t.Size() {
		s.bytes = append(s.bytes, i)
	}
	return s
}

// randomShape returns a shape with some data, none of it at a negative displacement.
func randomShape(r *rand.Rand, depth int) (s shape) {
	if depth == 0 {
		return plainShape([]datatype.Type{datatype.Byte, datatype.Int32, datatype.Complex128}[r.IntN(3)])
	}
	elem := randomShape(r, depth-1)
	count, blockLen := 1+r.IntN(4), 1+r.IntN(3)
	switch r.IntN(7) {
	case 0:
		s.Type = must(datatype.Contiguous(count*4, elem.Type))
		s.add(0, count*4, elem)
	case 1:
		stride := r.IntN(6)
		s.Type = must(datatype.Vector(count, blockLen, stride, elem.Type))
		for i := range count {
			s.add(int64(i*stride)*elem.Extent(), blockLen, elem)
		}
	case 2:
		stride := r.Int64N(5000)
		s.Type = must(datatype.HVector(count, blockLen, stride, elem.Type))
		for i := range int64(count) {
			s.add(i*stride, blockLen, elem)
		}
	case 3:
		disps := r.Perm(8)[:count]
		s.Type = must(datatype.Indexed(slices.Repeat([]int{blockLen}, count), disps, elem.Type))
		for _, disp := range disps {
			s.add(int64(disp)*elem.Extent(), blockLen, elem)
		}
	case 4:
		other, first, second := randomShape(r, depth-1), r.Int64N(9000), r.Int64N(9000)
		s.Type = must(datatype.Struct(datatype.Field{Offset: first, Count: count, Type: elem.Type}, datatype.Field{Offset: second, Count: 1, Type: other.Type}))
		s.add(first, count, elem)
		s.add(second, 1, other)
	case 5:
		s = shape{must(datatype.Resized(0, r.Int64N(2*elem.Extent()+2), elem.Type)), elem.bytes}
	default:
		row, column := r.IntN(2), r.IntN(2)
		s.Type = must(datatype.Subarray([]int{5, 4}, []int{count, blockLen}, []int{row, column}, datatype.OrderC, elem.Type))
		for i := range count {
			s.add(int64((row+i)*4+column)*elem.Extent(), blockLen, elem)
		}
	}
	return s
}
