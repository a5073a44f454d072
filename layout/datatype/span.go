package datatype

import "math"

// Span returns the smallest range [lo, hi) that holds n data bytes of t, tiled,
// from data byte off. It is 0, 0 if n is 0. A buffer can hold those bytes if
// lo >= 0 and hi is at most its length.
//
// Span does not walk the blocks of a regular pattern.
func (t Type) Span(off, n int64) (lo, hi int64, err error) {
	c := &check{op: "Span"}
	tiles := t.tile(c, off, n)
	if c.err != nil || n == 0 {
		return 0, 0, c.err
	}
	lo, hi = tiles.span(off, off+n)
	return lo, hi, nil
}

// tile returns as many copies of t as hold n data bytes from off.
func (t Type) tile(c *check, off, n int64) part {
	s := c.shapeOf(t)
	end := c.add(c.nonNegative("offset", off), c.nonNegative("length", n))
	if c.err != nil || n == 0 {
		return part{}
	}
	size := s.data.total()
	if size == 0 {
		c.fail("a type with no data can't hold %d bytes", n)
		return part{}
	}
	return s.data.repeat(c, (end-1)/size+1, s.extent())
}

// span returns the true bounds of data bytes [from, to) of p, of which there is
// at least one. It descends only into the copies that the two ends cut.
func (p part) span(from, to int64) (lo, hi int64) {
	if from == 0 && to == p.total() {
		return p.bounds()
	}
	first, last := from/p.size, (to-1)/p.size
	lo, hi = math.MaxInt64, math.MinInt64
	// Of the whole copies in between, the outermost two reach farthest.
	done := first - 1
	for _, i := range [...]int64{first, first + 1, last - 1, last} {
		if i <= done || i > last {
			continue
		}
		done = i
		l, h := p.copySpan(max(from-i*p.size, 0), min(to-i*p.size, p.size))
		base := p.disp + i*p.stride
		lo, hi = min(lo, base+l), max(hi, base+h)
	}
	return lo, hi
}

// copySpan is span for one copy, with displacements from its first data byte.
func (p part) copySpan(from, to int64) (lo, hi int64) {
	switch {
	case p.list == nil:
		return from, to
	case from == 0 && to == p.size:
		return p.copyBounds()
	}
	lo, hi = math.MaxInt64, math.MinInt64
	first, last := p.list.find(from), p.list.find(to-1)
	for i := first; i <= last; i++ {
		q := p.list.parts[i]
		l, h := q.span(max(from-q.before, 0), min(to-q.before, q.total()))
		lo, hi = min(lo, l), max(hi, h)
		if p.list.rising {
			i = max(i, last-1) // the parts in between lie in between
		}
	}
	return lo, hi
}
