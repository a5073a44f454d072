package datatype

// Contiguous returns count copies of elem, each an extent after the last.
func Contiguous(count int, elem Type) (Type, error) {
	c := &check{op: "Contiguous"}
	return c.shapeOf(elem).block(c, count).finish(c, 1)
}

// Vector returns count blocks, each of blockLen contiguous copies of elem. Each
// block starts stride extents of elem after the start of the last.
func Vector(count, blockLen, stride int, elem Type) (Type, error) {
	c := &check{op: "Vector"}
	return vector(c, count, blockLen, c.mul(int64(stride), elem.Extent()), elem)
}

// HVector is like [Vector], with the stride in bytes.
func HVector(count, blockLen int, stride int64, elem Type) (Type, error) {
	return vector(&check{op: "HVector"}, count, blockLen, stride, elem)
}

func vector(c *check, count, blockLen int, stride int64, elem Type) (Type, error) {
	c.nonNegative("count", int64(count))
	c.nonNegative("block length", int64(blockLen))
	return c.shapeOf(elem).block(c, blockLen).repeat(c, int64(count), stride).finish(c, 1)
}

// Indexed returns a block for each i, of blockLens[i] contiguous copies of elem,
// at a displacement of disps[i] extents of elem. An empty block has no effect
// on the bounds.
func Indexed(blockLens, disps []int, elem Type) (Type, error) {
	return indexed(&check{op: "Indexed"}, blockLens, disps, elem.Extent(), elem)
}

// HIndexed is like [Indexed], with the displacements in bytes.
func HIndexed(blockLens []int, disps []int64, elem Type) (Type, error) {
	return indexed(&check{op: "HIndexed"}, blockLens, disps, 1, elem)
}

func indexed[D int | int64](c *check, blockLens []int, disps []D, unit int64, elem Type) (Type, error) {
	if len(blockLens) != len(disps) {
		c.fail("got %d block lengths and %d displacements; each block needs one of each", len(blockLens), len(disps))
	}
	s := c.shapeOf(elem)
	blocks := join(c, len(disps), func(i int) shape {
		c.nonNegative("block length", int64(blockLens[i]))
		return s.block(c, blockLens[i]).shift(c, c.mul(int64(disps[i]), unit))
	})
	blocks.depth = s.depth // even with no blocks
	return blocks.finish(c, 1)
}

// A Field is one block of a [Struct]: Count contiguous copies of Type, at a
// displacement of Offset bytes.
type Field struct {
	Offset int64
	Count  int
	Type   Type
}

// Struct returns the fields in the order given. Its extent is padded for
// alignment, as the package documentation describes; [Resized] sets another.
func Struct(fields ...Field) (Type, error) {
	c := &check{op: "Struct"}
	return join(c, len(fields), func(i int) shape {
		f := fields[i]
		return c.shapeOf(f.Type).block(c, f.Count).shift(c, f.Offset)
	}).finish(c, 1)
}

// Resized returns the data of t, unmoved, with the bounds lb and lb+extent.
func Resized(lb, extent int64, t Type) (Type, error) {
	c := &check{op: "Resized"}
	return c.shapeOf(t).resize(c, lb, c.nonNegative("extent", extent)).finish(c, 1)
}

// An Order says how an array of several dimensions is stored.
type Order int

// The orders of MPI.
const (
	OrderC       Order = iota // the last index varies fastest, as in C and Go
	OrderFortran              // the first index varies fastest
)

// Subarray returns a box within an array of elem. In dimension i, the array has
// sizes[i] elements, and the box has subsizes[i] of them from index starts[i].
// The bounds are those of the whole array, from 0.
func Subarray(sizes, subsizes, starts []int, order Order, elem Type) (Type, error) {
	c := &check{op: "Subarray"}
	dims := len(sizes)
	switch {
	case dims == 0 || len(subsizes) != dims || len(starts) != dims:
		c.fail("got %d sizes, %d subsizes and %d starts; each of one or more dimensions needs one of each",
			dims, len(subsizes), len(starts))
	case order != OrderC && order != OrderFortran:
		c.fail("order %d is neither OrderC nor OrderFortran", order)
	}
	s := c.shapeOf(elem)
	for k := 0; k < dims && c.err == nil; k++ {
		i := k
		if order == OrderC {
			i = dims - 1 - k
		}
		size, n, start := sizes[i], subsizes[i], starts[i]
		if n < 0 || start < 0 || n > size || start > size-n {
			c.fail("dimension %d: %d elements from index %d do not lie within its size of %d", i, n, start, size)
		}
		step := s.extent()
		s = s.block(c, n).shift(c, c.mul(int64(start), step)).resize(c, 0, c.mul(int64(size), step))
	}
	return s.finish(c, dims)
}
