package datatype

// boundsKind says where the bounds of a shape come from. Where shapes are
// joined, only those of the highest kind count.
type boundsKind int

const (
	unbounded boundsKind = iota // no data and no explicit bounds: both are 0
	natural
	explicit
)

// A shape is a type's data with what MPI keeps beside it.
type shape struct {
	data   part
	lb, ub int64
	kind   boundsKind
	align  int64 // of the strictest basic type in data
	depth  int
}

func (s shape) extent() int64 { return s.ub - s.lb }

// repeat returns n copies of s, stride bytes apart.
func (s shape) repeat(c *check, n, stride int64) shape {
	if n == 0 || s.kind == unbounded {
		return shape{depth: s.depth}
	}
	s.data = s.data.repeat(c, n, stride)
	s.lb, s.ub = c.stretch(s.lb, s.ub, c.mul(n-1, stride))
	return s
}

// block returns n copies of s, each an extent after the last.
func (s shape) block(c *check, n int) shape {
	return s.repeat(c, c.nonNegative("count", int64(n)), s.extent())
}

func (s shape) shift(c *check, by int64) shape {
	if s.kind != unbounded {
		s.data = s.data.shift(c, by)
		s.lb, s.ub = c.add(s.lb, by), c.add(s.ub, by)
	}
	return s
}

func (s shape) resize(c *check, lb, extent int64) shape {
	s.lb, s.ub, s.kind = lb, c.add(lb, extent), explicit
	return s
}

// join returns n shapes in sequence.
func join(c *check, n int, member func(i int) shape) shape {
	var s shape
	parts := make([]part, 0, n)
	for i := 0; i < n && c.err == nil; i++ {
		m := member(i)
		parts = appendPart(c, parts, m.data)
		s.align, s.depth = max(s.align, m.align), max(s.depth, m.depth)
		if m.kind > s.kind {
			s.lb, s.ub, s.kind = m.lb, m.ub, m.kind
		} else if m.kind == s.kind {
			s.lb, s.ub = min(s.lb, m.lb), max(s.ub, m.ub)
		}
	}
	c.width(s.lb, s.ub)
	s.data = concat(c, parts)
	return s
}

// finish ends a constructor that adds the given levels of nesting.
func (s shape) finish(c *check, levels int) (Type, error) {
	if s.depth += levels; s.depth > MaxDepth {
		c.fail("the type would nest %d levels deep, and the limit is %d", s.depth, MaxDepth)
	}
	if s.kind == natural {
		s.ub = c.add(s.ub, -s.extent()&(s.align-1))
		c.width(s.lb, s.ub)
	}
	if c.err != nil {
		return Type{}, c.err
	}
	return Type{&s}, nil
}
