package datatype

import "sort"

// A part is count copies of one thing, stride bytes apart. The thing is a list
// or, if there is none, size bytes in a row. The zero part has no data.
//
// Two things hold for every part. Its true bounds, their distance and its total
// fit in an int64, so code that reads parts need not check for overflow. And a
// part with no break in it is a single run, so merging the blocks that touch
// never takes more steps than the nesting is deep.
type part struct {
	disp   int64 // of the first data byte, which need not be the lowest
	count  int64
	stride int64
	size   int64 // data bytes in one copy
	list   *list
	before int64 // data bytes in the earlier parts of the list that holds this one
}

// A list is parts in sequence, with displacements from its first data byte.
type list struct {
	parts  []part
	lo, hi int64
	rising bool
}

func (p part) total() int64 { return p.count * p.size }

func (p part) isRun() bool { return p.count == 1 && p.list == nil }

// copyBounds returns the true bounds of one copy, from its first data byte.
func (p part) copyBounds() (lo, hi int64) {
	if p.list == nil {
		return 0, p.size
	}
	return p.list.lo, p.list.hi
}

func (p part) bounds() (lo, hi int64) {
	lo, hi = p.copyBounds()
	reach := (p.count - 1) * p.stride
	return p.disp + lo + min(reach, 0), p.disp + hi + max(reach, 0)
}

func (p part) rising() bool {
	lo, hi := p.copyBounds()
	return (p.list == nil || p.list.rising) && (p.count <= 1 || p.stride >= hi-lo)
}

// find returns the index of the part that holds data byte off.
func (l *list) find(off int64) int {
	return sort.Search(len(l.parts), func(i int) bool { return l.parts[i].before > off }) - 1
}

// repeat returns n copies of p, stride bytes apart.
func (p part) repeat(c *check, n, stride int64) part {
	if n == 0 || p.size == 0 {
		return part{}
	}
	total := c.mul(n, p.total())
	lo, hi := p.bounds()
	c.stretch(lo, hi, c.mul(n-1, stride))
	switch {
	case n == 1:
	case p.isRun() && stride == p.size:
		p.size = total
	case p.count == 1:
		p.count, p.stride = n, stride
	case stride == p.count*p.stride:
		p.count *= n
	default:
		p = nest(c, []part{p})
		p.count, p.stride = n, stride
	}
	return p
}

func (p part) shift(c *check, by int64) part {
	if p.size > 0 {
		lo, hi := p.bounds()
		c.add(lo, by)
		c.add(hi, by)
		p.disp += by
	}
	return p
}

// appendPart adds p to a sequence, merging runs that touch.
func appendPart(c *check, parts []part, p part) []part {
	if p.size == 0 {
		return parts
	}
	if len(parts) > 0 {
		last := &parts[len(parts)-1]
		if last.isRun() && p.isRun() && last.disp+last.size == p.disp {
			last.size = c.add(last.size, p.size)
			return parts
		}
	}
	return append(parts, p)
}

// concat returns a sequence from appendPart as one part. It keeps the slice.
func concat(c *check, parts []part) part {
	switch len(parts) {
	case 0:
		return part{}
	case 1:
		return parts[0]
	}
	return nest(c, parts)
}

// nest returns one copy of a list of the parts. It keeps the slice.
func nest(c *check, parts []part) part {
	origin := parts[0].disp
	lo, hi, size, rising := origin, origin, int64(0), true
	for i := range parts {
		p := &parts[i]
		from, to := p.bounds()
		rising = rising && p.rising() && from >= hi
		lo, hi = min(lo, from), max(hi, to)
		p.disp -= origin
		p.before = size
		size = c.add(size, p.total())
	}
	c.width(lo, hi)
	l := &list{parts: parts, lo: lo - origin, hi: hi - origin, rising: rising}
	return part{disp: origin, count: 1, size: size, list: l}
}
