package parity

import (
	"cmp"
	"math/bits"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
)

func rowOf(t *testing.T, scheme layout.Parity, data []byte) (Code, [][]byte) {
	code, err := CodeOf(scheme)
	expect.NoError(t, err)
	width := len(data) / scheme.Data
	row := slices.Collect(slices.Chunk(append(data, make([]byte, scheme.Redundant*width)...), width))
	expect.NoError(t, code.Encode(row))
	return code, row
}

func TestAnyShardsMakeUpForTheOthers(t *testing.T) {
	for _, scheme := range []layout.Parity{{Data: 2, Redundant: 1}, {Data: 2, Redundant: 4}, {Data: 4, Redundant: 2}, {Data: 8, Redundant: 3}, {Data: 16, Redundant: 4}} {
		code, row := rowOf(t, scheme, gen.Bytes(1, scheme.Data*131))
		for missing := range uint(1) << scheme.Objects() {
			if bits.OnesCount(missing) != scheme.Redundant {
				continue
			}
			left := slices.Clone(row)
			for index := range left {
				if missing>>index&1 == 1 {
					left[index] = nil
				}
			}
			for _, index := range []int{bits.TrailingZeros(missing), bits.Len(missing) - 1} {
				got := make([]byte, 131)
				if err := cmp.Or(code.Derive(left, map[int][]byte{index: got}), expect.SameBytes(got, row[index])); err != nil {
					t.Fatalf("%v without the shards %b: shard %d: %v", scheme, missing, index, err)
				}
			}
		}
		expect.NoError(t, code.Verify(row))
		if row[0][7]++; code.Verify(row) == nil {
			t.Errorf("%v: a wrong byte passes", scheme)
		}
	}
}

func TestAWantedShardMayBeAmongTheKnown(t *testing.T) {
	code, row := rowOf(t, layout.Parity{Data: 2, Redundant: 2}, gen.Bytes(1, 200))
	wanted := map[int][]byte{0: make([]byte, 100), 1: make([]byte, 100)}
	expect.NoError(t, code.Derive([][]byte{nil, row[1], row[2], nil}, wanted))
	expect.NoError(t, expect.SameBytes(slices.Concat(wanted[0], wanted[1]), slices.Concat(row[:2]...)))
}

// times multiplies in GF(2^8), by the polynomial 0x11d.
func times(a, b byte) (product byte) {
	for ; b > 0; a, b = a<<1^(a>>7)*0x1d, b>>1 {
		product ^= a * (b & 1)
	}
	return product
}

// The library may change, but what is stored may not. At each offset, shard i has the value at i of one polynomial.
func TestParityIsAsStored(t *testing.T) {
	scheme := layout.Parity{Data: 16, Redundant: 4}
	want := make([]byte, scheme.Objects())
	for x := range want {
		for _, coefficient := range gen.Bytes(2, scheme.Data) {
			want[x] = times(want[x], byte(x)) ^ coefficient
		}
	}
	_, row := rowOf(t, scheme, slices.Clone(want[:scheme.Data]))
	expect.NoError(t, expect.SameBytes(slices.Concat(row...), want))
}

func TestVerifySeesEveryPartOfALongRow(t *testing.T) {
	const length = 100_001
	code, err := CodeOf(layout.Parity{Data: 2, Redundant: 2})
	expect.NoError(t, err)
	row := [][]byte{gen.Bytes(1, length), gen.Bytes(2, length), make([]byte, length), make([]byte, length)}
	expect.NoError(t, cmp.Or(code.Encode(row), code.Verify(row)))
	for index, shard := range row {
		for at := length - 1; at >= 0; at -= 10_000 {
			if shard[at]++; code.Verify(row) == nil {
				t.Errorf("a wrong byte at %d of shard %d passes", at, index)
			}
			shard[at]--
		}
	}
}
