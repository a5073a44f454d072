package datatype

import (
	"iter"
	"math"
)

// A Cursor walks the blocks of a tiled type, in the type's order. A block is as
// long as it can be: where one would start at the end of the last, they are one.
//
// A Cursor is not safe for concurrent use. The zero Cursor is at its end.
type Cursor struct {
	block run     // what Next has yet to return of the current block
	ahead run     // the run after it, while left > 0
	left  int64   // data bytes to walk after block
	path  []frame // from the tiles down to ahead
}

type run struct{ disp, length int64 }

// A frame is a position within one copy of a list.
type frame struct {
	parts []part // the current part and those after it
	index int64  // of the current copy of parts[0]
	base  int64  // the displacement of the list
}

// Walk returns a cursor over n data bytes of t, tiled, from data byte off. It
// gets there without walking what lies before.
func (t Type) Walk(off, n int64) (*Cursor, error) {
	c := &check{op: "Walk"}
	tiles := t.tile(c, off, n)
	if c.err != nil {
		return nil, c.err
	}
	return tiles.walk(off, n), nil
}

func (p part) walk(off, n int64) *Cursor {
	c := &Cursor{left: n}
	if n == 0 {
		return c
	}
	f := frame{parts: []part{p}}
	for {
		p := &f.parts[0]
		f.index, off = off/p.size, off%p.size
		c.path = append(c.path, f)
		disp := f.base + p.disp + f.index*p.stride
		if p.list == nil {
			c.ahead = run{disp + off, p.size - off}
			return c
		}
		f = frame{parts: p.list.parts[p.list.find(off):], base: disp}
		off -= f.parts[0].before
	}
}

// Next returns the next block, or its first limit bytes if it is longer; the
// next call then goes on from there. So the length of a block of one cursor can
// be the limit for another, which pairs the bytes of two types.
//
// The length is 0 at the end, and if limit is not positive.
func (c *Cursor) Next(limit int64) (disp, length int64) {
	if c.block.length == 0 {
		c.gather()
	}
	disp, length = c.block.disp, min(c.block.length, max(limit, 0))
	c.block = run{disp + length, c.block.length - length}
	return disp, length
}

// Blocks returns an iterator over the displacement and length of each block
// that is left. It moves the cursor, so a second use goes on after the first.
func (c *Cursor) Blocks() iter.Seq2[int64, int64] {
	return func(yield func(disp, length int64) bool) {
		for {
			disp, length := c.Next(math.MaxInt64)
			if length == 0 || !yield(disp, length) {
				return
			}
		}
	}
}

// gather makes the next block of the runs that touch.
func (c *Cursor) gather() {
	start := c.ahead.disp
	end := start
	for c.left > 0 && c.ahead.disp == end {
		n := min(c.ahead.length, c.left)
		end += n
		if c.left -= n; c.left > 0 {
			c.step()
		}
	}
	c.block = run{start, end - start}
}

// step moves ahead to the next run, which must exist.
func (c *Cursor) step() {
	f := &c.path[len(c.path)-1]
	for f.index++; f.index == f.parts[0].count; f.index++ {
		if len(f.parts) > 1 {
			f.parts, f.index = f.parts[1:], 0
			break
		}
		c.path = c.path[:len(c.path)-1]
		f = &c.path[len(c.path)-1]
	}
	p := &f.parts[0]
	disp := f.base + p.disp + f.index*p.stride
	for p.list != nil { // a list's first part starts where the list does
		c.path = append(c.path, frame{parts: p.list.parts, base: disp})
		p = &p.list.parts[0]
	}
	c.ahead = run{disp, p.size}
}
