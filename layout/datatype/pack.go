package datatype

import (
	"fmt"
	"math"
)

// PackedSize returns the number of bytes that [Pack] makes of count copies of t.
// Packed data has no header and no padding.
func PackedSize(count int, t Type) (int, error) {
	c := &check{op: "PackedSize"}
	size := packedSize(c, count, t)
	if c.err != nil {
		return 0, c.err
	}
	return int(size), nil
}

func packedSize(c *check, count int, t Type) int64 {
	size := c.mul(c.nonNegative("count", int64(count)), c.shapeOf(t).data.total())
	if size > math.MaxInt {
		c.fail("%d bytes are more than a slice can hold", size)
	}
	return size
}

// Pack gathers count copies of t from src into packed, starting at packed[pos],
// and returns the position after them, for the next call. The origin of t is
// src[0]. The two slices must not overlap.
//
// If packed has too little room the error is [ErrTruncated]. On any error, Pack
// writes nothing and returns pos.
func Pack(packed []byte, pos int, src []byte, count int, t Type) (int, error) {
	cursor, err := packing("Pack", packed, pos, src, count, t)
	if err != nil {
		return pos, err
	}
	for disp, length := range cursor.Blocks() {
		pos += copy(packed[pos:], src[disp:disp+length])
	}
	return pos, nil
}

// Unpack scatters the bytes that start at packed[pos] over count copies of t in
// dst, and returns the position after them, for the next call. The origin of t
// is dst[0]. Where blocks of t overlap, the later wins. The two slices must not
// overlap.
//
// If packed ends too soon, even by being empty, the error is [ErrTruncated]. On
// any error, Unpack writes nothing and returns pos.
func Unpack(packed []byte, pos int, dst []byte, count int, t Type) (int, error) {
	cursor, err := packing("Unpack", packed, pos, dst, count, t)
	if err != nil {
		return pos, err
	}
	for disp, length := range cursor.Blocks() {
		pos += copy(dst[disp:disp+length], packed[pos:])
	}
	return pos, nil
}

// packing checks the arguments of Pack or Unpack, and returns the blocks of buf.
func packing(op string, packed []byte, pos int, buf []byte, count int, t Type) (*Cursor, error) {
	c := &check{op: op}
	c.nonNegative("position", int64(pos))
	size := packedSize(c, count, t)
	tiles := t.tile(c, 0, size)
	if c.err != nil {
		return nil, c.err
	}
	if size > int64(len(packed)-pos) {
		return nil, fmt.Errorf("%w: %s needs %d bytes from position %d, and the packed buffer has %d in all",
			ErrTruncated, op, size, pos, len(packed))
	}
	if lo, hi := tiles.bounds(); lo < 0 || hi > int64(len(buf)) {
		c.fail("the data lies at bytes [%d, %d), outside the buffer of %d bytes", lo, hi, len(buf))
		return nil, c.err
	}
	return tiles.walk(0, size), nil
}
