package datatype_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/layout/datatype"
)

func forRandomTypes(t *testing.T, test func(rng *rand.Rand, r recipe, typ datatype.Type, m model)) {
	rng := newRand(t)
	for range 1500 {
		r := randomRecipe(rng, 1+rng.IntN(4))
		test(rng, r, r.build(), r.model())
	}
}

func collect(c *datatype.Cursor) (blocks [][2]int64) {
	for disp, length := range c.Blocks() {
		blocks = append(blocks, pair(disp, length))
	}
	return blocks
}

func randomBytes(rng *rand.Rand, n int64) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

func TestQueriesMatchModel(t *testing.T) {
	forRandomTypes(t, func(_ *rand.Rand, r recipe, typ datatype.Type, m model) {
		size := int64(len(m.bytes))
		if typ.Size() != size || typ.Extent() != m.extent() || pair(typ.Bounds()) != pair(m.lb, m.ub) {
			t.Fatalf("%v: size %d, extent %d, bounds %v; want %d, %d, %v",
				r, typ.Size(), typ.Extent(), pair(typ.Bounds()), size, m.extent(), pair(m.lb, m.ub))
		}
		if got, want := pair(typ.TrueBounds()), boundsOf(m.bytes); got != want {
			t.Fatalf("%v: true bounds %v, want %v", r, got, want)
		}
		two := m.tiled(0, 2*size)
		if want := slices.IsSorted(two) && len(slices.Compact(two)) == len(two); typ.Rising() != want {
			t.Fatalf("%v: Rising is not %v", r, want)
		}
	})
}

func TestTilingMatchesModel(t *testing.T) {
	forRandomTypes(t, func(rng *rand.Rand, r recipe, typ datatype.Type, m model) {
		size := typ.Size()
		if size == 0 {
			return
		}
		for range 6 {
			off := rng.Int64N(size * []int64{1, 3, 1e9}[rng.IntN(3)])
			n := rng.Int64N(1 + []int64{8, size, 5 * size}[rng.IntN(3)])
			want := m.tiled(off, n)
			if got := collect(must(typ.Walk(off, n))); !slices.Equal(got, blocksOf(want)) {
				t.Fatalf("%v: Walk(%d, %d) = %v, want %v", r, off, n, got, blocksOf(want))
			}
			if lo, hi, err := typ.Span(off, n); err != nil || pair(lo, hi) != boundsOf(want) {
				t.Fatalf("%v: Span(%d, %d) = %d, %d, %v; want %v", r, off, n, lo, hi, err, boundsOf(want))
			}
			cursor := must(typ.Walk(off, n))
			for _, b := range blocksOf(want) {
				for b[1] > 0 {
					limit := rng.Int64N(20) - 1
					length := min(max(limit, 0), b[1])
					if got := pair(cursor.Next(limit)); got != pair(b[0], length) {
						t.Fatalf("%v: Walk(%d, %d): Next(%d) = %v with %v left of the block", r, off, n, limit, got, b)
					}
					b = pair(b[0]+length, b[1]-length)
				}
			}
			if _, length := cursor.Next(math.MaxInt64); length != 0 {
				t.Fatalf("%v: Walk(%d, %d) goes on past its end", r, off, n)
			}
		}
	})
}

func TestPackingMatchesModel(t *testing.T) {
	forRandomTypes(t, func(rng *rand.Rand, r recipe, typ datatype.Type, m model) {
		count, pos := rng.IntN(4), rng.IntN(5)
		disps := m.tiled(0, int64(count*len(m.bytes)))
		if size := must(datatype.PackedSize(count, typ)); size != len(disps) {
			t.Fatalf("%v: PackedSize(%d) = %d, want %d", r, count, size, len(disps))
		}
		span := boundsOf(disps)
		if span[1] > 1<<16 {
			return
		}
		for _, unpack := range []bool{false, true} {
			// Each buffer is a byte short, exact or a byte long.
			packed := randomBytes(rng, max(int64(pos+len(disps)+rng.IntN(3)-1), 0))
			buf := randomBytes(rng, max(span[1]+rng.Int64N(3)-1, 0))
			wantPacked, wantBuf, wantPos := bytes.Clone(packed), bytes.Clone(buf), pos
			var wantErr error
			switch {
			case pos+len(disps) > len(packed):
				wantErr = datatype.ErrTruncated
			case span[0] < 0 || span[1] > int64(len(buf)):
				wantErr = fs.ErrInvalid
			default:
				for _, d := range disps {
					if unpack {
						wantBuf[d] = packed[wantPos]
					} else {
						wantPacked[wantPos] = buf[d]
					}
					wantPos++
				}
			}
			call := datatype.Pack
			if unpack {
				call = datatype.Unpack
			}
			got, err := call(packed, pos, buf, count, typ)
			if got != wantPos || !errors.Is(err, wantErr) {
				t.Fatalf("%v, count %d, unpack %v: got %d, %v; want %d, %v", r, count, unpack, got, err, wantPos, wantErr)
			}
			if !bytes.Equal(packed, wantPacked) || !bytes.Equal(buf, wantBuf) {
				t.Fatalf("%v, count %d, unpack %v: wrong bytes", r, count, unpack)
			}
		}
	})
}
