package datatype_test

import (
	"errors"
	"io/fs"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/layout/datatype"
)

func errOf[T any](_ T, err error) error { return err }

func spanErr(_, _ int64, err error) error { return err }

func TestBadInput(t *testing.T) {
	var zero datatype.Type
	b, c := datatype.Byte, datatype.OrderC
	one, buf := []int{1}, make([]byte, 8)
	wide := must(datatype.Resized(0, 1<<62, b))
	heavy := must(datatype.HVector(1<<30, 1<<30, 0, datatype.Int32))
	at := func(off int64, t datatype.Type) datatype.Field { return datatype.Field{Offset: off, Count: 1, Type: t} }
	deepest := b
	for range datatype.MaxDepth {
		deepest = must(datatype.Contiguous(1, deepest))
	}
	tooMany := slices.Repeat(one, datatype.MaxDepth+1)

	for cause, errs := range map[string][]error{
		"is negative": {
			errOf(datatype.Contiguous(-1, b)),
			errOf(datatype.Vector(-1, 1, 1, b)),
			errOf(datatype.HVector(0, -1, 1, b)),
			errOf(datatype.Indexed([]int{1, -1}, []int{0, 0}, b)),
			errOf(datatype.Struct(datatype.Field{Count: -1, Type: b})),
			errOf(datatype.Resized(0, -1, b)),
			errOf(b.Walk(-1, 0)),
			spanErr(b.Span(0, -1)),
			errOf(datatype.PackedSize(-1, b)),
			errOf(datatype.Pack(buf, -1, buf, 0, b)),
			errOf(datatype.Unpack(buf, 0, buf, -1, b)),
		},
		"overflows": {
			errOf(datatype.Contiguous(2, wide)),
			errOf(datatype.Contiguous(2, heavy)),
			errOf(datatype.Vector(2, 1, 4, wide)),
			errOf(datatype.HVector(2, 1, math.MinInt64, b)),
			errOf(datatype.HVector(2, 1, math.MaxInt64-8, datatype.Int64)), // by its padding
			errOf(datatype.Indexed(one, []int{4}, wide)),
			errOf(datatype.HIndexed(one, []int64{math.MaxInt64}, b)),
			errOf(datatype.Struct(at(-1<<62, b), at(1<<62, b))),
			errOf(datatype.Struct(at(0, heavy), at(0, heavy))),
			errOf(datatype.Resized(1, math.MaxInt64, b)),
			errOf(datatype.Subarray([]int{4}, one, []int{0}, c, wide)),
			errOf(b.Walk(math.MaxInt64, 1)),
			spanErr(wide.Span(2, 1)),
			errOf(datatype.PackedSize(2, heavy)),
			errOf(datatype.Pack(buf, 0, buf, 3, wide)),
		},
		"zero Type": {
			errOf(datatype.Contiguous(1, zero)),
			errOf(datatype.Vector(1, 1, 1, zero)),
			errOf(datatype.Indexed(nil, nil, zero)),
			errOf(datatype.Struct(datatype.Field{})),
			errOf(datatype.Resized(0, 1, zero)),
			errOf(datatype.Subarray(one, one, []int{0}, c, zero)),
			errOf(zero.Walk(0, 1)),
			spanErr(zero.Span(0, 0)),
			errOf(datatype.Pack(buf, 0, buf, 1, zero)),
		},
		"the limit is 64": {
			errOf(datatype.Contiguous(0, deepest)),
			errOf(datatype.Indexed(nil, nil, deepest)),
			errOf(datatype.Struct(at(0, b), at(0, deepest))),
			errOf(datatype.Subarray(tooMany, tooMany, make([]int, len(tooMany)), c, b)),
		},
		"needs one of each": {
			errOf(datatype.Indexed(nil, one, b)),
			errOf(datatype.HIndexed(one, nil, b)),
			errOf(datatype.Subarray(nil, nil, nil, c, b)),
			errOf(datatype.Subarray(one, one, nil, c, b)),
		},
		"do not lie within": {
			errOf(datatype.Subarray(one, one, one, c, b)),
			errOf(datatype.Subarray(one, one, []int{-1}, c, b)),
			errOf(datatype.Subarray([]int{math.MinInt}, one, one, c, b)),
			errOf(datatype.Subarray(one, one, []int{math.MaxInt}, c, b)),
		},
		"neither OrderC":     {errOf(datatype.Subarray(one, one, []int{0}, 2, b))},
		"no data":            {errOf(must(datatype.Struct()).Walk(0, 1))},
		"outside the buffer": {errOf(datatype.Pack(buf, 0, nil, 1, b))},
	} {
		for i, err := range errs {
			if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q, case %d: got %v", cause, i, err)
			}
		}
	}
}

func TestUnpackOfEmptyInput(t *testing.T) {
	dst := []byte("kept")
	if pos, err := datatype.Unpack(nil, 0, dst, 1, datatype.Int32); pos != 0 || !errors.Is(err, datatype.ErrTruncated) || string(dst) != "kept" {
		t.Errorf("one element: position %d, error %v, output %q", pos, err, dst)
	}
	if pos, err := datatype.Unpack(nil, 0, nil, 0, datatype.Int32); pos != 0 || err != nil {
		t.Errorf("no elements: position %d, error %v", pos, err)
	}
}

func TestZeroValues(t *testing.T) {
	var zero datatype.Type
	if !zero.IsZero() || zero.Size() != 0 || zero.Extent() != 0 || !zero.Rising() ||
		pair(zero.Bounds()) != pair(0, 0) || pair(zero.TrueBounds()) != pair(0, 0) {
		t.Error("the zero Type is not empty")
	}
	if empty := must(datatype.Struct()); empty.IsZero() || collect(must(empty.Walk(7, 0))) != nil {
		t.Error("an empty type is the zero Type, or has blocks")
	}
	if blocks := collect(new(datatype.Cursor)); blocks != nil {
		t.Errorf("the zero Cursor has the blocks %v", blocks)
	}
}

// Near the ends of int64, a type is either refused or exact.
func TestExtremeNumbers(t *testing.T) {
	rng := newRand(t)
	edge := func() int64 {
		return []int64{0, 0, 1 << 61, -1 << 61, 1 << 62, -1 << 62, math.MaxInt64}[rng.IntN(7)] + rng.Int64N(5) - 2
	}
	accepted := 0
	for range 30_000 {
		typ, want := datatype.Byte, []*big.Int{new(big.Int)}
		for range 4 {
			a, b := edge(), edge()
			var err error
			var moves []int64
			switch rng.IntN(4) {
			case 0:
				typ, err = datatype.HVector(2, 1, a, typ)
				moves = []int64{0, a}
			case 1:
				typ, err = datatype.HIndexed([]int{1, 1}, []int64{a, b}, typ)
				moves = []int64{a, b}
			case 2:
				typ, err = datatype.HIndexed([]int{1}, []int64{a}, typ)
				moves = []int64{a}
			case 3:
				typ, err = datatype.Resized(a, b, typ)
				moves = []int64{0}
			}
			if err != nil {
				break
			}
			accepted++
			want = moved(want, moves...)
			tiles := 1 + rng.Int64N(2)
			all := moved(want, 0, typ.Extent())[:tiles*int64(len(want))]
			lo, hi, err := typ.Span(0, int64(len(all)))
			if err != nil && tiles == 2 {
				continue
			}
			var disps []int64
			for _, d := range all {
				if !d.IsInt64() || d.Int64() == math.MaxInt64 {
					t.Fatalf("accepted a byte at %v", d)
				}
				disps = append(disps, d.Int64())
			}
			got := collect(must(typ.Walk(0, int64(len(all)))))
			if !slices.Equal(got, blocksOf(disps)) || pair(lo, hi) != boundsOf(disps) || typ.Extent() < 0 {
				t.Fatalf("bytes %v: blocks %v, span %d to %d, extent %d", disps, got, lo, hi, typ.Extent())
			}
		}
	}
	if accepted < 10_000 {
		t.Errorf("only %d types were accepted", accepted)
	}
}

// moved returns a copy of the bytes for each move, in exact arithmetic.
func moved(bytes []*big.Int, moves ...int64) (all []*big.Int) {
	for _, move := range moves {
		for _, b := range bytes {
			all = append(all, new(big.Int).Add(b, big.NewInt(move)))
		}
	}
	return all
}
