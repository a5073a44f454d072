package datatype

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrTruncated means that packed data does not fit in what is left of its buffer.
var ErrTruncated = errors.New("datatype: packed data is truncated")

// invalidError is a caller's mistake.
type invalidError string

func (e invalidError) Error() string { return string(e) }

func (invalidError) Is(target error) bool { return target == fs.ErrInvalid }

// check keeps the first fault of one call, so that arithmetic reads as
// arithmetic. After a fault the results mean nothing, and must only be dropped.
type check struct {
	op  string
	err error
}

func (c *check) fail(format string, args ...any) {
	if c.err == nil {
		c.err = invalidError("datatype: " + c.op + ": " + fmt.Sprintf(format, args...))
	}
}

func (c *check) overflow() { c.fail("a size or displacement overflows 64 bits") }

// nonNegative returns n, which the caller knows as what.
func (c *check) nonNegative(what string, n int64) int64 {
	if n < 0 {
		c.fail("%s %d is negative", what, n)
	}
	return n
}

// shapeOf returns the shape of a type that the caller passed in.
func (c *check) shapeOf(t Type) shape {
	if t.IsZero() {
		c.fail("got the zero Type; use a basic type or one that a constructor returned")
	}
	return t.shape()
}

func (c *check) add(a, b int64) int64 {
	sum := a + b
	if (sum > a) != (b > 0) {
		c.overflow()
	}
	return sum
}

func (c *check) mul(a, b int64) int64 {
	product := a * b
	if a != 0 && b != 0 && (product/b != a || product/a != b) {
		c.overflow()
	}
	return product
}

// width checks that hi - lo, for lo <= hi, can be computed.
func (c *check) width(lo, hi int64) {
	if hi-lo < 0 {
		c.overflow()
	}
}

// stretch returns the range that covers [lo, hi) and the same moved by reach.
func (c *check) stretch(lo, hi, reach int64) (int64, int64) {
	lo, hi = c.add(lo, min(reach, 0)), c.add(hi, max(reach, 0))
	c.width(lo, hi)
	return lo, hi
}
